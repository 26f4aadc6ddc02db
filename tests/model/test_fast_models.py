"""A model on frozen backbones needs only its folder, and its ONNX file runs the same pass."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
from tiny_models import save_tiny_vit
from toys import toy_data, toy_plan

from unseen.model.export import export_onnx
from unseen.model.folder import open_model
from unseen.study.run import run

DATA = toy_data()
HELD_OUT = [DATA.images[row] for row in range(48, 72)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A run on two backbones with a graph and one without, whose files are gone."""
    root = tmp_path_factory.mktemp("fast")
    first, second = (save_tiny_vit(root / "models" / str(depth), depth=depth) for depth in (2, 3))
    settings = {"backbone": f"{first}+small-cnn+{second}", "pooling": "own+centre+max@1"}
    plan = toy_plan("anchored", DATA, preset="quick", holdout=["d2"], **settings)
    finished = run(DATA, plan, root / "run")
    shutil.rmtree(root / "models")
    return finished


def test_predictions_are_the_runs_own_with_an_empty_cache(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))
    probabilities, scored = open_model(stored.folder).probabilities(HELD_OUT), stored.heldout()
    np.testing.assert_array_equal(probabilities.argmax(1), scored.predicted)
    np.testing.assert_allclose(probabilities.max(1), scored.confidence, atol=1e-5)


def test_the_onnx_file_runs_the_same_pass_in_standard_operators(stored, tmp_path):
    model, path = open_model(stored.folder), tmp_path / "model.onnx"
    export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    assert [imported.domain for imported in onnx.load(path).opset_import] == [""]
    images = np.stack(HELD_OUT).transpose(0, 3, 1, 2).astype(np.float32) / 255
    (found,) = onnxruntime.InferenceSession(path).run(["probabilities"], {"images": images})
    np.testing.assert_allclose(found, model.probabilities(HELD_OUT), atol=1e-4)
