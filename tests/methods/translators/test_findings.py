import json

import numpy as np
import pytest
import torch
from PIL import Image
from translator_toys import sources_of, task_of, turned_shapes

from unseen.deep.methods.translators.findings import record_findings, warn_of_label_shift

QUARTER_TURNS = turned_shapes((0, 90))


def findings(folder, translate, method="dir-test", data=QUARTER_TURNS, names=("a", "b")):
    notes = []
    task = task_of(names, "pixels" if data[0].ndim == 4 else "features")
    record_findings(method, translate, sources_of(*data, folder, notes.append), task, {})
    return json.loads((folder / "translations.json").read_text()), notes


def turn(images, source, destination):
    turns = (destination - source).tolist()
    return torch.stack([x.rot90(k, (1, 2)) for x, k in zip(images, turns, strict=True)])


def test_a_true_translator_keeps_labels_and_arrives(tmp_path):
    scores, notes = findings(tmp_path, turn, names=("<b>\n病院" * 40, "$x$"))
    assert (scores["label_kept"], scores["destination_reached"], notes) == (1, 1, [])
    assert Image.open(tmp_path / "translations.png").width > 300


@pytest.mark.parametrize("gain", [1, 0.9])
def test_returning_the_input_is_warned_of_even_if_it_is_dimmed(tmp_path, gain):
    scores, (note,) = findings(tmp_path, lambda images, *route: images * gain)
    assert (scores["label_kept"], scores["destination_reached"]) == (1, 0)
    assert "its input" in note


def test_a_translator_that_loses_the_class_is_caught(tmp_path):
    images, labels, domains = QUARTER_TURNS
    first_class = torch.stack([images[(domains == d) & (labels == 0)][0] for d in (0, 1)])
    scores, _ = findings(tmp_path, lambda images, source, destination: first_class[destination])
    assert scores["destination_reached"] == scores["label_real"] == 1
    assert scores["label_kept"] < 0.5


def test_a_second_dir_method_does_not_overwrite_the_firsts_findings(tmp_path):
    for method in ("dir-a", "dir-b", "dir-a"):
        scores, _ = findings(tmp_path, turn, method)
    assert scores["method"] == "dir-a"
    assert len(list(tmp_path.glob("translations*"))) == 4


@pytest.mark.parametrize("rows", [3, 60])
def test_features_are_judged_and_drawn_too(tmp_path, rows):
    domains = np.arange(rows) % 2
    features = torch.eye(rows, 70) + torch.tensor(domains)[:, None]
    data = (features, np.zeros(rows, int), domains)
    scores, _ = findings(tmp_path, lambda x, here, there: x + (there - here)[:, None], data=data)
    assert scores["destination_reached"] == 1
    assert (tmp_path / "translations.png").exists()


@pytest.mark.parametrize(
    ("counts", "warns"),
    [
        ([[90, 10], [180, 20]], False),  # equal, though far from uniform
        ([[3, 1], [1, 3]], False),  # within chance
        ([[90, 10], [10, 90]], True),
        ([[50, 50], [50, 0]], True),
    ],
)
def test_label_shift_is_warned_of(counts, warns):
    domains, labels = np.divmod(np.repeat(np.arange(4), np.ravel(counts)), 2)
    notes = []
    warn_of_label_shift(sources_of(None, labels, domains, warn=notes.append), task_of("ab"))
    assert any("Theorem 1" in note for note in notes) == warns
