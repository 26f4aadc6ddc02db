import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from unseen import load_model


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_every_image_gets_its_label_and_probabilities(trained, command):
    images, model = trained
    status, text = command("predict", model, images / "d0", "--probabilities")
    rows = table(text)
    assert status == 0 and text.startswith("path,label,confidence,")
    assert [row["label"] for row in rows] == ["c0"] * 30 + ["c1"] * 30
    printed = [[float(row["p(c0)"]), float(row["p(c1)"])] for row in rows]
    expected = load_model(model).probabilities(row["path"] for row in rows)
    np.testing.assert_allclose(printed, expected, atol=1e-5)
    assert [float(row["confidence"]) for row in rows] == list(map(max, printed))


def test_unreadable_files_are_marked_and_fail_the_command_at_the_end(trained, command, tmp_path):
    images, model = trained
    (tmp_path / "a.png").write_text("not an image")
    shutil.copy(next(images.glob("d0/c1/*")), tmp_path / os.fsdecode(b"b, caf\xe9.png"))
    out = tmp_path / "out.csv"
    status, _ = command("predict", model, tmp_path, tmp_path / "gone.jpg", "--out", out)
    rows = table(out.read_text(encoding="utf-8"))
    assert status == 2
    assert [(row["label"], bool(row["error"])) for row in rows] == [
        ("", True),
        ("c1", False),
        ("", True),
    ]


def test_an_image_unlike_the_sources_is_flagged(trained, command, tmp_path):
    images, model = trained
    stripes = np.zeros((16, 16, 3), np.uint8)
    stripes[:, ::4] = 255
    Image.fromarray(stripes).save(tmp_path / "stripes.png")
    odd, *usual = table(command("predict", model, tmp_path, images / "d1")[1])
    assert odd["unfamiliar"] == "true"
    assert np.mean([row["unfamiliar"] == "false" for row in usual]) > 0.9


def test_only_earlier_predictions_are_overwritten(trained, command, tmp_path):
    images, model = trained
    image, out = next(images.glob("d0/c0/*")), tmp_path / "out.csv"
    assert [command("predict", model, image, "--out", out)[0] for _ in range(2)] == [0, 0]
    out.write_text("path,label,domain\n")
    assert command("predict", model, image, "--out", out)[0] == 2
    assert out.read_text() == "path,label,domain\n"


@pytest.mark.parametrize("name", ["", "missing"])
def test_nothing_to_predict_is_refused(trained, command, tmp_path, name):
    assert command("predict", trained[1], tmp_path / name) == (2, "")


def test_a_model_that_reads_its_batch_gets_mixed_batches(trained):
    model, batches = load_model(trained[1]).model, []
    model.head.uses_other_images = True
    model.head.register_forward_pre_hook(lambda _, given: batches.append(given[0].mean((1, 2, 3))))
    model.probabilities(
        np.zeros((64, 16, 16, 3), np.uint8) + np.arange(64, dtype=np.uint8).reshape(-1, 1, 1, 1)
    )
    first, second = (np.rint(255 * batch.numpy()) for batch in batches)
    assert sorted([*first, *second]) == list(range(64))
    assert 8 < np.sum(first < 32) < 24


def test_one_image_in_any_form_gets_one_label(trained):
    path, model = next(trained[0].glob("d0/c1/*")), load_model(trained[1])
    pixels = np.array(Image.open(path))
    for one in (path, str(path), Image.open(path), pixels, pixels.transpose(2, 0, 1)):
        assert model.predict(one) == ["c1"]
    assert model.predict(np.stack([pixels] * 3)) == ["c1"] * 3
    assert model.predict([]) == []
