import json
import urllib.error
from pathlib import Path

import pytest
import torch
import torchvision
from safetensors.torch import save_file
from tiny_models import save_transformers
from torch import nn

from unseen.deep.backbones.load import load_backbone
from unseen.deep.backbones.weights import load_fully, read_weights
from unseen.support.errors import UserError


def network(depth=2, width=3):
    return nn.ModuleDict({"body": nn.Sequential(*(nn.Linear(width, width) for _ in range(depth)))})


@pytest.mark.parametrize("prefix", ["", "module.", "network.featurizer."])
@pytest.mark.parametrize("save", [save_file, torch.save, lambda s, p: torch.save({"model": s}, p)])
def test_usual_checkpoints_load_whatever_their_suffix(tmp_path, prefix, save):
    source, target, path = network(), network(), tmp_path / "weights.safetensors"
    state = {**source.state_dict(), "fc.weight": torch.ones(2)}
    save({prefix + name: value.half() for name, value in state.items()}, path)
    load_fully(target, read_weights(path), path)
    torch.testing.assert_close(target.state_dict(), source.state_dict(), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("other", "fault"),
    [({"depth": 1}, "missing"), ({"depth": 3}, "left over"), ({"width": 4}, "of another shape")],
)
def test_another_networks_weights_are_never_partly_loaded(other, fault):
    with pytest.raises(UserError, match=f"{fault}: body"):
        load_fully(network(), network(**other).state_dict(), Path("other.pt"))


@pytest.mark.parametrize("kind", ["dinov2", "resnet"])
@pytest.mark.parametrize(("depth", "fault"), [(5, "missing"), (3, "left over")])
def test_a_folder_whose_weights_do_not_fit_is_refused(tmp_path, kind, depth, fault):
    save_transformers(kind, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config |= {"num_hidden_layers": depth, "out_features": None, "out_indices": None}
    config |= {"depths": [1] * depth, "hidden_sizes": [8, 16, 16, 32, 32][:depth]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=fault):
        load_backbone(str(tmp_path), image_size=16)


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"weight": Touches()}, tmp_path / "weights.pt")
    with pytest.raises(UserError, match="unsafe"):
        read_weights(tmp_path / "weights.pt")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("content", [b"", b"<html>", b"PK\3\4cut", b"\x40\0\0\0\0\0\0\0{", b"J"])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "weights.pt").write_bytes(content)
    with pytest.raises(UserError, match=r"weights\.pt is damaged"):
        read_weights(tmp_path / "weights.pt")


def test_the_papers_weights_are_fetched_once_and_never_substituted(tmp_path, monkeypatch):
    def unreachable(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", unreachable)
    with pytest.raises(UserError, match=r"resnet50-0676ba61\.pth.*weights=FILE"):
        load_backbone("torchvision/resnet50", image_size=32)

    model = torchvision.models.resnet18().eval()
    state = {k: v for k, v in model.state_dict().items() if "num_batches_tracked" not in k}
    torch.save(state, tmp_path / "checkpoints" / "resnet18-f37072fd.pth")
    encoder = load_backbone("torchvision/resnet18", image_size=32).encoder.eval()
    model.fc, images = nn.Identity(), torch.rand(2, 3, 32, 32)
    normalize = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    torch.testing.assert_close(encoder(images), model(normalize(images)))
    assert encoder.trace(images).maps["stem"].shape == (2, 64, 8, 8)
