"""A model that was fitted on the fast pass predicts through it, and so does its ONNX file."""

import copy
import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from tiny_models import save_image_text, save_tiny_vit
from toys import toy_data, toy_plan

from unseen import load_model
from unseen.data.images.decode import resize
from unseen.deep.features import fast_pass
from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.deep.training.run import run
from unseen.model.export import export_onnx
from unseen.runs.stored import HELDOUT
from unseen.support.errors import UserError

DATA = toy_data()
HELD_OUT = [DATA.images[row] for row in range(48, 72)]
PIXELS = np.stack([resize(image, 56) for image in HELD_OUT]).astype(np.float32) / 255


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run on two backbones with a fast pass and one without, whose files are gone."""
    root = tmp_path_factory.mktemp("fast")
    save_image_text("siglip", root / "models" / "siglip", image_size=56)
    backbone = f"{root / 'models' / 'siglip'}+small-cnn+{save_tiny_vit(root / 'models' / 'vit')}"
    settings = {"backbone": backbone, "image_size": 56, "pooling": "own+centre+max@2", "steps": 3}
    run(DATA, toy_plan("erm", DATA, preset="quick", holdout=["d2"], **settings), root / "run")
    shutil.rmtree(root / "models")
    return root / "run"


def edited(folder, target, edit):
    """A copy of the model, with `edit` applied to each member's description."""
    path = shutil.copytree(folder, target) / "model.safetensors"
    weights, header = load_tensors(path)
    description = json.loads(header["model"])
    for member in description["architecture"]["members"]:
        edit(member)
    save_tensors(path, weights, {"model": json.dumps(description)})
    return target


def test_predictions_are_the_runs_own_which_float32_would_not_give(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "empty"))
    scored = np.load(folder / HELDOUT)
    probabilities = load_model(folder).probabilities(HELD_OUT)
    np.testing.assert_array_equal(probabilities.argmax(1), scored["predicted"])
    np.testing.assert_allclose(probabilities.max(1), scored["confidence"], atol=1e-5)
    in_float32 = load_model(edited(folder, tmp_path / "plain", lambda m: m.pop("fast", None)))
    assert np.abs(in_float32.probabilities(HELD_OUT) - probabilities).max() > 1e-3


def test_the_onnx_file_runs_the_same_pass_in_standard_operators(folder, tmp_path):
    model, path = load_model(folder), tmp_path / "model.onnx"
    export_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    assert [imported.domain for imported in onnx.load(path).opset_import] == [""]
    (logits,) = onnxruntime.InferenceSession(path).run(["logits"], {"images": PIXELS})
    expected = model.probabilities(HELD_OUT)
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), expected, atol=1e-4)


def test_the_model_is_still_a_module_that_can_be_copied_and_differentiated(folder):
    model, images = load_model(folder), torch.from_numpy(PIXELS[:2])
    watched = images.clone().requires_grad_()
    torch.testing.assert_close(copy.deepcopy(model)(watched), model(images))
    model.frozen[0](watched).square().sum().backward()
    assert watched.grad.abs().sum() > 0


def test_converted_weights_leave_no_graph_in_the_cache(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))
    monkeypatch.setattr(fast_pass, "_engines", {})
    images = torch.from_numpy(PIXELS[:2])
    rough = load_model(folder).bfloat16()(images.bfloat16())
    assert not list(tmp_path.glob("graphs/*"))
    torch.testing.assert_close(rough.float(), load_model(folder)(images), atol=0.5, rtol=0.2)


def test_a_later_releases_pass_is_refused(folder, tmp_path):
    with pytest.raises(UserError, match="Upgrade unseen"):
        load_model(edited(folder, tmp_path / "later", lambda member: member.update(fast="int4")))
