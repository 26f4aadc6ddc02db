"""What 0.2.0 stored, less the cards and pages. Never regenerate these samples."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from toys import SIDE, toy_arrays

import unseen

SAMPLES = Path(__file__).parent / "0.2.0"
MODELS = ("class", "adapted", "tiles", "labels", "grade", "number", "network")
COMPARISON = {"methods": "auto", "holdout": "d0", "backbone": "tiny-vit", "image_size": SIDE}


def data_of(target):
    images, labels, domains = toy_arrays(classes=2, per_class=12)
    second, bright = np.array(labels) == "c1", images.mean((1, 2, 3))
    truth = {
        "class": labels,
        "labels": np.stack([second, bright > np.median(bright)], 1).astype(int),
        "grade": second + (bright > np.median(bright)).astype(int),
        "number": bright + 20 * second,
    }
    return unseen.load_data(images, labels=truth[target], domains=domains, target=target)


def pictures():
    """Blends of the two classes, which no model is sure of."""
    first, second = toy_arrays(1, 2, 1, seed=1)[0]
    return [(share * first + (1 - share) * second).astype(np.uint8) for share in (0, 0.4, 0.6, 1)]


def answers(folder):
    table = unseen.load_model(folder).classify(pictures()).drop(columns="path")
    return json.loads(table.to_json(orient="records"))


def expected(name):
    return json.loads((SAMPLES / "expected.json").read_text())[name]


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_answers_that_it_gave(name):
    released = [pytest.approx(row, abs=0.01) for row in expected(name)]
    assert answers(SAMPLES / name) == released


def test_a_comparison_is_extended_with_a_seed(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES.with_name("v1") / "study/tiny-vit", tmp_path / "tiny-vit")
    out = shutil.copytree(SAMPLES / "comparison", tmp_path / "comparison")
    monkeypatch.chdir(tmp_path)
    first, second = unseen.compare(data_of("class"), out=out, seeds=2, **COMPARISON).runs
    assert [first.outcome.domains["d0"].accuracy] == expected("comparison")
    # This one runs in 8 bits, where another processor's rounding can tip a close call.
    labels = unseen.load_model(first).predict(toy_arrays(classes=2, per_class=12)[0][:24])
    assert np.mean(labels == first.heldout().classes[first.heldout().predicted]) > 0.9
    assert second.record.settings == first.record.settings
