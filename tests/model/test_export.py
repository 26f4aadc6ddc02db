import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from tiny_models import save_transformers
from toys import toy_data, toy_plan

from unseen import load_model
from unseen.deep.training.run import run
from unseen.model import onnx_file
from unseen.support.errors import UnseenError


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("poem", {"preset": "quick"}), ("arm", {"channels": 1}), ("mtl", {})],
)
def test_a_moved_model_exports_what_it_predicts(tmp_path, command, monkeypatch, recipe, settings):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    data = toy_data()
    run(data, toy_plan(recipe, data, steps=3, **settings), tmp_path / "run")
    moved = shutil.copytree(tmp_path / "run", tmp_path / "moved")
    for gone in ("run", "cache"):
        shutil.rmtree(tmp_path / gone, ignore_errors=True)
    assert command("export", moved, "--out", tmp_path / "model.onnx")[0] == 0

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["c0", "c1", "c2"]
    images = [data.images[row] for row in range(0, 72, 7)]
    pixels = np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / 255
    (logits,) = session.run(None, {"images": pixels})
    expected = load_model(moved).probabilities(images)
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), expected, atol=1e-4)


def test_swin_exports_and_keeps_its_own_attention(tmp_path):
    save_transformers("swin", tmp_path)
    data = toy_data(per_class=4)
    run(data, toy_plan("erm", data, steps=1, backbone=str(tmp_path)), tmp_path / "run")
    model = load_model(tmp_path / "run")
    config = model.network.encoder.stages["backbone"].model.config
    before = config._attn_implementation
    assert onnx_file.export_onnx(model, tmp_path / "model.onnx") < 1e-3
    assert config._attn_implementation == before


def test_a_file_that_disagrees_never_appears(trained, tmp_path, monkeypatch):
    write = onnx_file._write

    def write_then_change(model, *rest):
        write(model, *rest)
        model.network.head[1].bias.data += 1

    monkeypatch.setattr(onnx_file, "_write", write_then_change)
    with pytest.raises(UnseenError, match="differ"):
        onnx_file.export_onnx(load_model(trained[1]), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_the_models_own_files_cannot_be_overwritten(trained, command):
    assert command("export", trained[1], "--out", trained[1] / "model.safetensors")[0] == 2
