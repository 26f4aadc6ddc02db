"""What 0.1.0 stored under `quick` opens and continues as it would have there.

v1/study is a working folder of that release, less `toy_folder`'s images. expected.json has what
the release gave for each run, the unfinished and unbegun ones included. Never regenerate either.
"""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from release.interface import printed
from scipy.special import softmax
from toys import toy_arrays, toy_folder

import unseen

STUDY = Path(__file__).parent / "v1" / "study"
EXPECTED = json.loads((STUDY / "expected.json").read_text())
TINY = {"backbone": "tiny-vit", "image_size": 16}
ARGUMENTS = {
    "auto": TINY,
    "lda": {**TINY, "method": "lda", "settings": {"lda.copies": 200, "lda.copies_share": 0.5}},
}
SEARCH = (
    "search images --out search --methods coral --holdout d2 --trials 1 --preset quick "
    "--backbone tiny-vit --image-size 16 --steps 100 --set width=16 --set lr=0.01 "
    "--set eval_every=25"
)
ROUNDING = 0.01
"""In a probability. The release predicted in float32, and models now predict in 8 bits."""
ONE_IMAGE = 1.01 / 24


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A copy to work in, since the runs name their backbone by a relative path."""
    monkeypatch.chdir(shutil.copytree(STUDY, tmp_path / "study"))
    toy_folder(Path("images"))


def probabilities(model):
    """For blends of two classes, which no model is sure of."""
    images = toy_arrays(per_class=1, seed=1)[0].astype(float)
    blends = ((images + np.roll(images, 1, axis=0)) / 2).astype(np.uint8)
    return unseen.load_model(model).probabilities(list(blends[:6]))


def assert_as_released(run, name):
    expected, record, result = EXPECTED[name], run.record, run.result
    settings = json.loads(json.dumps(asdict(record.settings)))
    assert {key: settings[key] for key in expected["settings"]} == expected["settings"]
    for method, options in expected["options"].items():
        assert {key: (settings | record.options[method])[key] for key in options} == options
    if expected["chosen"]:
        assert list(result["choice"]["candidates"]) == expected["candidates"]
        assert result["choice"]["chosen"] == expected["chosen"]
    accuracy = {domain: scores["accuracy"] for domain, scores in result["domains"].items()}
    assert accuracy == pytest.approx(expected["accuracy"], abs=ONE_IMAGE), name
    # Work that is finished today is calibrated as today's is, which changes only the temperature.
    found, released = np.log(probabilities(run)), np.array(expected["probabilities"])
    gaps = [
        np.abs(softmax(found * scale, 1) - released).max() for scale in np.geomspace(0.2, 5, 99)
    ]
    assert min(gaps) < 3 * ROUNDING, name


def contents(*patterns):
    return {path: path.read_bytes() for pattern in patterns for path in Path().glob(pattern)}


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_model_predicts_without_its_backbones_folder(name, tmp_path):
    model = shutil.copytree(STUDY / name, tmp_path / name)
    np.testing.assert_allclose(probabilities(model), EXPECTED[name]["probabilities"], atol=ROUNDING)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_finished_run_is_reported_and_not_trained_again(name, study):
    before = contents(f"{name}/*.safetensors", f"{name}/result.json")
    assert_as_released(unseen.train("images", holdout="d0", out=name, **ARGUMENTS[name]), name)
    assert f"{100 * EXPECTED[name]['accuracy']['d0']:.1f}" in printed("report", name)
    scores = json.loads(printed("evaluate", name, "images", "--domain", "d0", "--json"))
    assert scores["accuracy"] == pytest.approx(EXPECTED[name]["accuracy"]["d0"], abs=ONE_IMAGE)
    assert contents(f"{name}/*.safetensors", f"{name}/result.json") == before


@pytest.mark.parametrize("name", ARGUMENTS)
def test_an_unfinished_discriminant_is_finished(name, study):
    out = f"unfinished-{name}"
    assert_as_released(unseen.train("images", holdout="d1", out=out, **ARGUMENTS[name]), out)
    assert not Path(out, "checkpoint.safetensors").exists()


def test_half_a_comparison_is_reported(study):
    lines = printed("report", "comparison").splitlines()
    for method in ("erm", "poem"):
        accuracy = EXPECTED[f"comparison/{method}.d0"]["accuracy"]["d0"]
        assert [method, f"{100 * accuracy:.1f}"] in [line.split()[:2] for line in lines]


def test_a_comparison_continues_with_the_releases_methods_settings_and_checkpoints(study):
    """Without d0, erm and poem had finished and dir-linear had begun. No `auto` run had."""
    finished = ("comparison/runs/erm.d0.*/*.safetensors", "comparison/runs/poem.d0.*/result.json")
    before = contents(*finished)
    begun = Path("comparison/runs/dir-linear.d0.seed0/metrics.jsonl").read_text().splitlines()

    comparison = unseen.compare("images", holdout=["d0", "d1"], seeds=1, out="comparison", **TINY)

    assert not comparison.failures
    runs = {f"comparison/{r.config['method']}.{r.config['holdout'][0]}": r for r in comparison.runs}
    assert set(runs) == {name for name in EXPECTED if name.startswith("comparison/")}
    for name, run in runs.items():
        if run.record.is_auto:  # today's head, on the features that the comparison began with
            assert run.record.settings.pooling == "own+mean"
        else:
            assert_as_released(run, name)
    assert contents(*finished) == before
    # Timings too, so these steps were not taken again.
    assert runs["comparison/dir-linear.d0"].metrics()[: len(begun)] == list(map(json.loads, begun))
    assert len(rows("comparison/results.csv")) == 8


def test_only_new_work_takes_a_presets_newer_defaults(study):
    arguments = {"methods": "erm", "holdout": ["d1"], "seeds": 1, **TINY}
    continued = unseen.compare("images", out="comparison", **arguments)
    (fresh,) = unseen.compare("images", out="fresh", **arguments).runs
    (run,) = (run for run in continued.runs if run.record.holdout == ("d1",))
    assert (run.record.settings.weight_decay, fresh.record.settings.weight_decay) == (0.03, 1)


def test_a_search_is_reported_and_extended(study):
    (selected,) = rows("search/selected.csv")
    before = contents("search/*/result.json")
    assert f"{100 * float(selected['accuracy']):.1f} ± 0.0" in printed("report", "search")
    printed(*SEARCH.split(), "--configurations", 2)
    assert [{key: row[key] for key in selected} for row in rows("search/selected.csv")] == [
        selected
    ]
    printed(*SEARCH.split(), "--configurations", 3)
    after = contents("search/*/result.json")
    assert len(after) == 3
    assert before.items() <= after.items()
