"""What released versions stored still opens. Add samples for a new format; never replace these."""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from toys import toy_data

import unseen
from unseen.cli import main
from unseen.deep.training.rebuild import reopen
from unseen.report.comparison import summarize
from unseen.runs.plan import Plan
from unseen.runs.stored import StoredRun, find_runs
from unseen.study.run import run

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
every_version = pytest.mark.parametrize("samples", VERSIONS, ids=lambda path: path.name)


def sample_data():
    return toy_data(side=8)


@every_version
def test_models_give_the_probabilities_that_they_gave(samples):
    expected = json.loads((samples / "probabilities.json").read_text())
    images = [sample_data().images[row] for row in (0, 8, 16)]
    assert len(expected) >= 2
    for name, probabilities in expected.items():
        found = unseen.load_model(samples / name).probabilities(images)
        np.testing.assert_allclose(found, probabilities, atol=1e-4)


@every_version
def test_a_run_is_reported_and_reopened_for_analysis(samples):
    (stored,) = find_runs([samples / "poem"])
    heldout = stored.heldout()
    assert summarize([stored]).table["accuracy"].tolist() == [
        pytest.approx((heldout.label == heldout.predicted).mean(), abs=1e-4)
    ]
    assert "disentangling" in stored.metrics()[-1]
    assert stored.config["data"]["fingerprint"] == sample_data().fingerprint
    assert "domain" in reopen(stored, sample_data()).trainer.setup.encoders


@every_version
def test_an_unfinished_run_continues_from_its_checkpoint(samples, tmp_path):
    stored = StoredRun(shutil.copytree(samples / "unfinished", tmp_path / "run"))
    before = stored.metrics()
    after = run(sample_data(), Plan.of(stored.record), stored.folder).metrics()
    assert after[: len(before)] == before  # timings too, so these steps were not taken again
    assert len(after) > len(before) > 0


@every_version
def test_a_config_file_means_what_it_meant(samples, monkeypatch):
    comparing = Mock(return_value=Mock(failures={}))
    monkeypatch.setattr(unseen, "compare", comparing)
    with pytest.raises(SystemExit) as stop:
        main(["compare", "data", "--config", str(samples / "config.yaml"), "--out", "out"])
    command = comparing.call_args.kwargs
    assert not stop.value.code
    assert (command["preset"], command["methods"]) == ("finetune", "erm,coral+swad")
    assert (command["group_column"], command["rename"]) == ("patient", {"vogel": "bird"})
    assert command["settings"] == {"lr": "5e-5", "coral.weight": "0.5"}
