import numpy as np
import pytest
import torch
from PIL import Image
from tiny_models import save_tiny_vit
from torch import nn
from toys import TOY, toy_arrays

import unseen
from unseen.deep.gradient_heatmaps import _registers
from unseen.encoders.pictures import overlay

SIDE, MARK = 32, 8


def marked(count, seed):
    """Noise, with a mark in any corner whose colour is the label; and where each mark is."""
    random = np.random.default_rng(seed)
    images = random.integers(90, 160, (count, SIDE, SIDE, 3), np.uint8)
    labels, marks = np.arange(count) % 2, np.zeros((count, SIDE, SIDE), bool)
    for image, label, mark in zip(images, labels, marks, strict=True):
        top, left = random.choice([0, SIDE - MARK], 2)
        mark[top : top + MARK, left : left + MARK] = True
        image[mark] = [(255, 0, 0), (0, 0, 255)][label]
    return images, labels, marks


@pytest.mark.parametrize("kind", ["frozen transformer", "convolutional"])
def test_the_heat_is_on_a_mark_that_gives_the_label_away(kind, tmp_path):
    arguments = {"backbone": str(save_tiny_vit(tmp_path)), "settings": {"pooling": "own+mean"}}
    if kind == "convolutional":
        arguments = {"method": "erm", "preset": "scratch", "settings": TOY | {"steps": 80}}
    model = unseen.Classifier(image_size=SIDE, **arguments).fit(*marked(120, 0)[:2]).model_
    images, labels, marks = marked(20, 1)
    heat = np.stack([found.heatmap for found in unseen.explain(model, images)]).reshape(20, -1)
    on_mark = marks.reshape(20, -1)[np.arange(20), heat.argmax(1)]
    # Chance is 1 in 16. To a transformer with random weights, one colour is only the other's
    # absence, which has no place.
    by_class = [on_mark[labels == label].mean() for label in (0, 1)]
    assert (min if kind == "convolutional" else max)(by_class) >= 0.9

    def confidence(covered):
        grey = np.where(covered.reshape(20, SIDE, SIDE, 1), np.uint8(125), images)
        return model.probabilities(grey)[np.arange(20), labels].mean()

    hottest = heat >= np.quantile(heat, 0.9, axis=1, keepdims=True)
    anywhere = np.random.default_rng(0).permuted(hottest, axis=1)
    assert confidence(hottest) < confidence(anywhere) - 0.05


def test_a_register_is_a_patch_whose_norm_grows_huge():
    early, late = torch.ones(2, 1, 1 + 9, 4)
    late[0, [0, 2, 6]] *= 50  # the class token, a bright mark and a register
    early[0, 2] *= 50
    assert _registers([early, late]).nonzero().tolist() == [[1, 2]]
    assert not _registers([early]).any()


def _own_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(True), nn.AdaptiveAvgPool2d(2), nn.Flatten())


KINDS = {
    "grey": {"settings": TOY | {"channels": 1}},
    "cached stages": {"settings": TOY | {"train_from": "conv2"}},
    "arm": {"method": "arm"},
    "dsam": {"method": "dsam"},
    "dmg": {"method": "dmg"},
    "a module": {"backbone": _own_network()},
    "no convolution": {"backbone": nn.Sequential(nn.Flatten(), nn.Linear(768, 8))},
    "side by side": {"preset": "quick", "backbone": "small-cnn+{vit}"},
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_any_network_gives_a_map_that_depends_on_the_class(kind, tmp_path):
    arguments = {"method": "erm", "preset": "scratch", "settings": TOY} | kind
    if isinstance(name := kind.get("backbone"), str):
        arguments["backbone"] = name.format(vit=save_tiny_vit(tmp_path))
    images, labels, sites = toy_arrays(classes=2)
    model = unseen.Classifier(**arguments).fit(images, labels, sites).model_
    first, second = (unseen.explain(model, images[0], label=c)[0].heatmap for c in model.classes)
    assert first.shape == (16, 16) and first.min() >= 0 and first.max() == pytest.approx(1)
    assert not np.allclose(first, second)


@pytest.mark.parametrize("size", [(90, 30), (3000, 4000), (5000, 2)])
def test_a_picture_keeps_its_shape_and_its_legend_hides_no_heat(size):
    heat = np.zeros((SIDE, SIDE), np.float32)
    heat[-MARK:, :MARK] = 1
    image = Image.new("RGB", size, "grey")
    plain, drawn = (np.asarray(overlay(image, heat, legend)) for legend in (False, True))
    height, width = drawn.shape[:2]
    assert 512 <= max(height, width) <= 1280 and abs(height - width * size[1] / size[0]) <= 1
    legend = (plain != drawn).any(2)
    assert legend.any() == (height > 1) and not legend[height // 2 :, : width // 2].any()
