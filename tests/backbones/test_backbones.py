import copy
import json
import shutil
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from tiny_models import normalized, save_image_text, save_timm, save_tiny_vit, save_transformers

from unseen.deep.backbones import load, names
from unseen.deep.backbones.load import load_backbone, restore_backbone
from unseen.learners.backbone_names import starts_pretrained
from unseen.support.errors import UserError

RESNET = ["stem", "layer1", "layer2", "layer3", "layer4"]
TOKENS = ["embed", "block1", "block2", "block3", "block4"]


def images(side, channels=3):
    return torch.rand(2, channels, side, side, generator=torch.Generator().manual_seed(1))


def assert_computes(backbone, inputs, expected):
    """The encoder gives `expected`, as does one rebuilt from its stored description."""
    stored = json.loads(json.dumps(backbone.architecture))
    restored = restore_backbone(stored, backbone.encoder.state_dict())
    assert (restored.key, restored.parts) == (backbone.key, backbone.parts)
    for encoder in (backbone.encoder, restored.encoder):
        assert encoder.width == expected.shape[1]
        torch.testing.assert_close(encoder.eval()(inputs), expected, atol=1e-4, rtol=1e-4)


def test_the_small_cnn_is_the_papers_at_28_px():
    backbone = load_backbone("small-cnn", image_size=28, channels=1)
    first, *norm1, second, scale2, shift2, linear, bias = backbone.encoder.parameters()
    assert [first.shape, second.shape] == [(32, 1, 5, 5), (64, 32, 5, 5)]
    maps = images(28, 1)
    for kernel, norm in ((first, norm1), (second, (scale2, shift2))):
        maps = F.batch_norm(F.conv2d(maps, kernel), None, None, *norm, training=True)
        maps = F.max_pool2d(maps.relu(), 2)
    torch.testing.assert_close(backbone.encoder(images(28, 1)), maps.flatten(1) @ linear.T + bias)
    assert linear.shape == (64, 1024) and not bias.any()
    assert linear.abs().max().item() == pytest.approx((6 / (1024 + 64)) ** 0.5, rel=0.01)


@pytest.mark.parametrize("side", [8, 9, 16, 23, 24, 33, 64, 97, 224])
def test_the_small_cnn_stays_small_at_any_size(side):
    encoder = load_backbone("small-cnn", image_size=side).encoder
    assert encoder(images(side)).shape == (2, 64)
    assert sum(parameter.numel() for parameter in encoder.parameters()) < 800_000


@pytest.mark.parametrize(
    ("kind", "prefix", "side"),
    [("dinov2", 1, 16), ("dinov2", 1, 24), ("vit", 1, 12), ("dinov2_with_registers", 3, 16)],
)
def test_transformers_vits_give_the_librarys_tokens(tmp_path, kind, prefix, side):
    reference = save_transformers(kind, tmp_path)
    resized = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    tokens = reference(normalized(images(side)), **resized).last_hidden_state
    trained = load_backbone(str(tmp_path), image_size=side)
    frozen = load_backbone(str(tmp_path), image_size=side, pooling="own+mean")
    shutil.rmtree(tmp_path)
    assert list(trained.encoder.stages) == TOKENS and trained.encoder.layout == "tokens"
    assert_computes(trained, images(side), tokens[:, 0])
    assert_computes(frozen, images(side), torch.cat([tokens[:, 0], tokens[:, prefix:].mean(1)], 1))


@pytest.mark.parametrize(
    ("kind", "side"), [("siglip", 16), ("siglip", 24), ("clip", 16), ("clip", 24), ("siglip2", 24)]
)
def test_image_text_models_give_the_librarys_image_embeddings(tmp_path, kind, side):
    reference, pixels = save_image_text(kind, tmp_path), normalized(images(side))
    arguments = {"pixel_values": pixels, "interpolate_pos_encoding": True}
    if kind == "siglip2":
        patches = pixels.unfold(2, 4, 4).unfold(3, 4, 4).permute(0, 2, 3, 4, 5, 1)
        arguments = {
            "pixel_values": patches.reshape(2, 36, 48),
            "pixel_attention_mask": torch.ones(2, 36, dtype=torch.int),
            "spatial_shapes": torch.tensor([[6, 6]] * 2),
        }
    expected = reference.get_image_features(**arguments)
    backbone = load_backbone(str(tmp_path), image_size=side)
    assert list(backbone.encoder.stages) == TOKENS
    assert_computes(backbone, images(side), getattr(expected, "pooler_output", expected))


def test_pooling_summarises_the_patches_of_any_block(tmp_path):
    output = save_transformers("dinov2", tmp_path)(
        normalized(images(16)), output_hidden_states=True
    )
    last, second = output.last_hidden_state, F.layer_norm(output.hidden_states[2], [32])[:, 1:]
    expected = {
        "own": last[:, 0],
        "max@2": second.amax(1),
        "centre": last[:, 1:].unflatten(1, (4, 4))[:, 1:3, 1:3].mean((1, 2)),
        "std@2": second.std(1, correction=0),
    }
    backbone = load_backbone(str(tmp_path), image_size=16, pooling="max@2 + Centre+std@2+max@2")
    assert_computes(backbone, images(16), torch.cat(list(expected.values()), 1))
    assert backbone.parts == {name: slice(32 * i, 32 * i + 32) for i, name in enumerate(expected)}


def test_pooling_summarises_a_convolutional_networks_maps(tmp_path):
    output = save_transformers("resnet", tmp_path)(
        normalized(images(32)), output_hidden_states=True
    )
    peaks = F.layer_norm(output.hidden_states[2].permute(0, 2, 3, 1), [16]).amax((1, 2))
    backbone = load_backbone(str(tmp_path), image_size=32, pooling="own+mean+max@2")
    assert_computes(backbone, images(32), torch.cat([output.pooler_output.flatten(1), peaks], 1))


def test_shared_loads_hold_one_copy_of_the_weights_whatever_the_pooling(tmp_path):
    load = partial(load_backbone, str(save_tiny_vit(tmp_path)), image_size=16, shared=True)
    plain, rich = load(), load(pooling="rich")
    assert next(plain.encoder.parameters()) is next(rich.encoder.parameters())
    assert plain.weights_key == rich.weights_key and plain.key != rich.key


@pytest.mark.parametrize(("kind", "stages"), [("resnet", RESNET), ("swin", ["backbone"])])
def test_other_transformers_models_give_their_pooled_output(tmp_path, capfd, kind, stages):
    expected = save_transformers(kind, tmp_path)(normalized(images(16))).pooler_output.flatten(1)
    capfd.readouterr()
    backbone = load_backbone(str(tmp_path), image_size=16)
    assert capfd.readouterr() == ("", "")
    assert list(backbone.encoder.stages) == stages
    assert_computes(backbone, images(16), expected)


@pytest.mark.parametrize(
    ("name", "arguments", "stages"),
    [
        ("test_resnet", {}, RESNET),
        ("test_convnext", {}, RESNET),
        ("test_efficientnet", {}, [*RESNET, "layer5"]),
        ("test_vit", {"depth": 4, "img_size": 32}, TOKENS),
        ("test_vit2", {"depth": 4, "img_size": 32}, TOKENS),
        ("test_mambaout", {}, ["backbone"]),
    ],
)
def test_timm_models_give_the_librarys_features(tmp_path, name, arguments, stages):
    expected = save_timm(name, tmp_path, **arguments)(normalized(images(32)))
    backbone = load_backbone(str(tmp_path), image_size=32)
    assert list(backbone.encoder.stages) == stages
    assert_computes(backbone, images(32), expected)


def test_a_timm_vit_takes_another_size_and_doubles_with_its_mean_patch(tmp_path):
    save_timm("test_vit", tmp_path, depth=1)
    encoder = load_backbone(str(tmp_path), image_size=48, pooling="own+mean").encoder
    assert encoder(images(48)).shape == (2, 128)
    twin = copy.deepcopy(encoder)
    twin(images(48)).square().sum().backward()
    assert all(parameter.grad is not None for parameter in twin.parameters())
    assert all(parameter.grad is None for parameter in encoder.parameters())


def test_loads_are_independent_and_leave_the_generator_alone(tmp_path):
    save_timm("test_resnet", tmp_path)
    before = torch.get_rng_state()
    first = load_backbone(str(tmp_path), image_size=32)
    weight = next(first.encoder.parameters())
    original = weight.detach().clone()
    weight.data.zero_()
    second = load_backbone(str(tmp_path), image_size=32)
    assert torch.equal(next(second.encoder.parameters()), original)
    assert torch.equal(torch.get_rng_state(), before)
    assert first.key == second.key and second.encoder.pretrained


def test_the_key_follows_the_weights_and_not_their_path(tmp_path):
    def key(name, encoder):
        save_file(encoder.state_dict(), tmp_path / name)
        return load_backbone("small-cnn", weights=str(tmp_path / name), image_size=8).key

    one, other = (load_backbone("small-cnn", image_size=8).encoder for _ in range(2))
    assert key("a", one) == key("b", one) != key("b", other)


def test_random_weights_need_no_download_and_follow_the_seed():
    def key(seed):
        torch.manual_seed(seed)
        backbone = load_backbone("timm/test_resnet.r160_in1k", weights="random", image_size=32)
        assert not backbone.encoder.pretrained
        return backbone.key

    assert key(0) == key(0) != key(1)
    assert starts_pretrained("resnet18", None) and starts_pretrained("small-cnn", "mine.pt")
    assert not starts_pretrained("resnet18", "random") and not starts_pretrained("small-cnn", None)


def test_the_default_backbones_need_no_model_library(tmp_path, monkeypatch):
    save_transformers("dinov2", tmp_path)
    for module in list(sys.modules):
        if module.startswith(("timm", "transformers", "torchvision")):
            monkeypatch.setitem(sys.modules, module, None)  # importing it now raises
        elif module.startswith("unseen.deep.backbones.families.from_"):
            monkeypatch.delitem(sys.modules, module)
    for name in ("small-cnn", str(tmp_path)):
        assert load_backbone(name, image_size=16).encoder(images(16)).shape[0] == 2


def test_a_stored_description_keeps_its_weight_names():
    sizes = {"width": 8, "hidden": 16, "depth": 1, "heads": 2, "patch": 4, "eps": 1e-6}
    stored = {"format": 1, "family": "vit", "image_size": 8, "scaled": True, "pooling": "own"}
    stored |= {**sizes, "mean": [0.5] * 3, "std": [0.5] * 3}
    layers = ["norm1", "norm2", "query", "key", "value", "project", "expand", "contract"]
    modules = ["pool.norm", "stages.embed.patches", *(f"stages.block1.{name}" for name in layers)]
    loose = ["embed.class_token", "embed.positions", "block1.scale1", "block1.scale2"]
    assert set(restore_backbone(stored, None).encoder.state_dict()) == {
        *(f"{module}.{part}" for module in modules for part in ("weight", "bias")),
        *(f"stages.{name}" for name in loose),
    }
    with pytest.raises(UserError, match="Upgrade unseen"):
        restore_backbone({**stored, "format": 3}, None)


@pytest.mark.parametrize(
    ("name", "more", "message"),
    [
        ("resnet188", {}, "Did you mean 'resnet18'"),
        ("smallcnn", {}, "Did you mean 'small-cnn'"),
        ("timm/resnet18.a1_in1", {}, "Did you mean 'resnet18.a1_in1k'"),
        ("torchvision/resnet5", {}, "Did you mean 'torchvision/resnet50'"),
        ("./absent", {}, "not a model's folder"),
        ("mine.safetensors", {}, "--set weights=mine.safetensors"),
        ("resnet18", {"weights": "absent.pt"}, "no weights file absent.pt"),
        ("resnet18", {"channels": 1}, "colour images"),
        ("small-cnn+", {}, "on each side"),
        ("small-cnn+small-cnn", {}, "a different backbone"),
        ("small-cnn", {"pooling": "own+center"}, "Did you mean 'centre'"),
        ("small-cnn", {"pooling": "max@last"}, "a block's number"),
        ("small-cnn", {"pooling": "max@8"}, "names block 8"),
        ("test_vit", {"weights": "random"}, "cannot encode images of 8 px"),
    ],
)
def test_a_mistake_names_its_way_out(name, more, message):
    with pytest.raises(UserError, match=message):
        load_backbone(name, image_size=8, **more)


NEW_FAMILY = """
from torch import nn
from unseen.deep.backbones.encoder import Encoder

def recognize(repository, image_size):
    if repository.owner == "mosaic":
        return {"cells": int(repository.model), "mean": [0.5] * 3, "std": [2] * 3}, lambda: None

def build(architecture, weights):
    cells = architecture["cells"]
    stages = {"cells": nn.AdaptiveAvgPool2d(cells)}
    return Encoder(stages, nn.Flatten(), 3 * cells**2, layout="maps")
"""


def test_a_new_family_is_one_file_and_a_line_that_lists_it(tmp_path, monkeypatch):
    (tmp_path / "mosaic_family.py").write_text(NEW_FAMILY)
    monkeypatch.syspath_prepend(tmp_path)
    for module in (load, names):
        monkeypatch.setattr(module, "FAMILIES", {"mosaic": "mosaic_family", **module.FAMILIES})
    expected = (F.avg_pool2d(images(8), 4).flatten(1) - 0.5) / 2
    assert_computes(load_backbone("mosaic/2", image_size=8), images(8), expected)


def test_a_text_model_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UserError, match="does not encode images"):
        load_backbone(str(tmp_path), weights="random", image_size=16)
