import itertools

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as TF
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torchvision.transforms import v2

from unseen.deep.augment import BLENDS, BOX, GREY, HUE, WIDTHS, augment, draw_augmentation
from unseen.support.errors import UserError

LEAST_P = 1e-3


def picture(side=24):
    blobs = torch.rand(1, 3, 5, 5, generator=torch.Generator().manual_seed(0))
    return (TF.resize(blobs, [side, side]) * 255).byte()


def neutral(box=(0, 0, 1, 1)):
    return torch.tensor([[*box, *[1, 0, 0] * 6, 0, 0]], dtype=torch.float32)


def squares(count, side=24):
    return np.full((count, 2), side)


@pytest.mark.parametrize("size", [8, 16, 40])
def test_resizing_is_torchvisions_antialiased_bilinear(size):
    expected = TF.resize(picture() / 255, [size, size], antialias=True)
    torch.testing.assert_close(augment("standard", picture(), neutral(), size), expected)
    torch.testing.assert_close(augment("none", picture(), torch.empty(1, 0), size), expected)


def test_a_box_with_negative_width_is_cropped_and_mirrored():
    box = (20 / 24, 6 / 24, -16 / 24, 16 / 24)
    expected = (picture() / 255)[..., 6:22, 4:20].flip(-1)
    torch.testing.assert_close(augment("standard", picture(), neutral(box), 16), expected)


def test_colour_changes_are_torchvisions_in_each_of_its_orders():
    draws = draw_augmentation("standard", squares(200), 0)
    draws[:, BOX] = neutral()[:, BOX]
    outputs = augment("standard", picture().expand(200, -1, -1, -1), draws, 24)
    orders = set()
    for draw, output in zip(draws, outputs, strict=True):
        steps = [
            (
                TF.adjust_saturation
                if grey
                else TF.adjust_contrast
                if mean
                else TF.adjust_brightness,
                own,
            )
            for own, grey, mean in draw[BLENDS].view(6, 3).tolist()
        ]
        steps.insert(3, (TF.adjust_hue, draw[HUE].item()))
        steps = [(change, amount) for change, amount in steps if amount != 1]
        orders.add(tuple(change for change, _ in steps))
        expected = picture()[0] / 255
        for change, amount in steps:
            expected = change(expected, amount)
        if draw[GREY]:
            expected = TF.rgb_to_grayscale(expected, 3)
        torch.testing.assert_close(output, expected, atol=1e-4, rtol=0)
    assert orders == set(itertools.permutations(next(iter(orders)), 4))


@pytest.mark.parametrize(("width", "height"), [(227, 227), (400, 300), (100, 400), (640, 420)])
def test_boxes_are_distributed_as_torchvisions_in_the_original_shape(width, height):
    torch.manual_seed(0)
    crop, blank = v2.RandomResizedCrop(8, scale=(0.7, 1)), torch.empty(3, height, width)
    drawn = [crop.make_params([blank]) for _ in range(800)]
    boxes = draw_augmentation("standard", np.tile([width, height], (800, 1)), 0)[:, BOX]
    left, top, across, down = (boxes * torch.tensor([width, height] * 2)).round().T
    ours = {"left": left + across.clamp(max=0), "top": top, "width": across.abs(), "height": down}
    for name, values in ours.items():
        assert ks_2samp(values, [box[name] for box in drawn], method="asymp").pvalue > LEAST_P, name
    assert (across < 0).float().mean() == pytest.approx(0.5, abs=0.06)


def test_results_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    pipeline = v2.Compose(
        [
            v2.RandomResizedCrop(16, scale=(0.7, 1)),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.3, 0.3, 0.3, 0.3),
            v2.RandomGrayscale(0.1),
        ]
    )
    tinted = (picture() * torch.tensor([1, 0.6, 0.3]).view(3, 1, 1)).byte()
    theirs = torch.stack([pipeline(tinted[0] / 255) for _ in range(800)])
    draws = draw_augmentation("standard", squares(800), 0)
    ours = augment("standard", tinted.expand(800, -1, -1, -1), draws, 16)

    def statistics(images):
        chroma = (images.amax(1) - images.amin(1)).mean((1, 2)).round(decimals=4)
        return [*images.mean((2, 3)).T, images.std((1, 2, 3)), images[:, 0, 3, 3], chroma]

    for mine, reference in zip(statistics(ours), statistics(theirs), strict=True):
        assert ks_2samp(mine, reference, method="asymp").pvalue > LEAST_P


@given(
    st.sampled_from(list(WIDTHS)),
    st.sampled_from([1, 3]),
    st.lists(st.tuples(st.integers(1, 5000), st.integers(1, 5000)), min_size=1, max_size=4),
    st.sampled_from([12, 200]),
    st.integers(0, 2**63 - 1),
)
def test_each_image_stays_in_range_whatever_its_batch(kind, channels, sizes, side, seed):
    shape = (len(sizes), channels, side, side)
    pixels = torch.from_numpy(np.random.default_rng(seed).choice(np.uint8([0, 9, 255]), shape))
    original, draws = pixels.clone(), draw_augmentation(kind, np.array(sizes), seed)
    outputs = augment(kind, pixels, draws, 10)
    assert outputs.shape == (len(sizes), channels, 10, 10)
    assert outputs.min() >= 0 and outputs.max() <= 1
    assert torch.equal(pixels, original)
    assert torch.equal(draws, draw_augmentation(kind, np.array(sizes), seed))
    alone = augment(kind, pixels[-1:], draws[-1:], 10)
    torch.testing.assert_close(alone, outputs[-1:], atol=1e-4, rtol=0)


def test_shift_moves_a_digit_a_little_and_never_mirrors_it():
    pixels = torch.zeros(100, 1, 28, 28, dtype=torch.uint8)
    pixels[:, :, 13:15, 6:8] = 255
    ink = augment("shift", pixels, draw_augmentation("shift", squares(100), 0), 28).sum((1, 2))
    moved = ink @ torch.arange(28.0) / ink.sum(1) - 6.5
    assert moved.abs().max() < 3.5 and moved.std() > 0.8


def test_strong_tints_what_standard_leaves_grey():
    grey = torch.full((50, 3, 8, 8), 128, dtype=torch.uint8)
    tints = {
        kind: augment(kind, grey, draw_augmentation(kind, squares(50), 0), 8).std(1).mean()
        for kind in ("standard", "strong")
    }
    assert tints["standard"] < 1e-4 and tints["strong"] > 0.05


@pytest.mark.parametrize("kind", WIDTHS)
def test_nothing_is_read_back_from_the_device(kind):
    # A tensor on the meta device has no values, so any read raises.
    draws = draw_augmentation(kind, squares(1), 0)
    assert augment(kind, picture().to("meta"), draws, 16).shape == (1, 3, 16, 16)


def test_an_unknown_kind_gets_the_nearest():
    with pytest.raises(UserError, match="Did you mean 'standard'"):
        draw_augmentation("standrad", squares(1), 0)
