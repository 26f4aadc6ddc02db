"""Batched augmentation with one draw per image.

Draws are made on the CPU from a seed. Applying them takes no random number and reads nothing
back from the device, so it is repeatable and never makes the host wait.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from unseen.deep.randomness import seeded
from unseen.support import plugins
from unseen.support.errors import UserError, unknown_name

# The columns of a draw; a kind uses the first WIDTHS[kind] of them.
BOX = slice(0, 4)  # left, top, width and height as fractions; a negative width mirrors
BLENDS = slice(4, 22)  # six times: the weights of the image, its grey copy and its mean grey
HUE, GREY = 22, 23
STAIN = slice(24, 36)  # a 3×4 affine map of optical density
BLUR, LEVEL = 36, 37  # the blur's radius as a fraction of the box; whether to level the grey copy
WIDTHS = {"none": 0, "shift": 4, "standard": 24, "strong": 38}

_AREA, _ASPECT, _CROP_TRIES = (0.7, 1.0), (3 / 4, 4 / 3), 10
_JITTER, _GREY_CHANCE = 0.3, 0.1
_SHIFT, _ZOOM = 0.07, 0.1
_STAIN_RANGE = np.array([[0.5, 0.15, 0.15, 0.1], [0.15, 0.5, 0.15, 0.1], [0.15, 0.15, 0.5, 0.1]])
_WIDE_ZOOM, _BLURS = (0.65, 1.5), (0, 1 / 80, 1 / 54, 1 / 40)
_LEVEL_CHANCE, _LEVEL_MEAN, _LEVEL_SPREAD = 0.2, 0.6, 0.2
_CPU_CACHE_VALUES = 200_000


def draw_augmentation(kind: str, sizes: np.ndarray, seed: int) -> Tensor:
    """A row of parameters for each image, given its original width and height."""
    if kind not in WIDTHS:
        raise unknown_name("augmentation", kind, WIDTHS)
    count = len(sizes)
    if kind == "none":
        return torch.empty(count, 0)
    random = np.random.default_rng(seed)
    columns: list[np.ndarray]
    if kind == "shift":
        side = random.uniform(1 - _ZOOM, 1 + _ZOOM, (count, 1))
        corner = (1 - side) / 2 + random.uniform(-_SHIFT, _SHIFT, (count, 2))
        columns = [corner, side, side]
    else:
        columns = [*_draw_box(np.asarray(sizes, float), random), *_draw_colour(count, random)]
    if kind == "strong":
        stain = np.eye(3, 4) + random.uniform(-1, 1, (count, 3, 4)) * _STAIN_RANGE
        left, top, width, height = columns[:4]
        low, high = np.log(_WIDE_ZOOM)
        zoom = np.exp(random.uniform(low, high, count))
        margin = (1 - zoom) / 2
        columns[:4] = [left + margin * width, top + margin * height, zoom * width, zoom * height]
        blur, level = random.choice(_BLURS, count), random.random(count) < _LEVEL_CHANCE
        columns += [stain.reshape(count, 12), blur, level]
    return torch.from_numpy(np.column_stack(columns).astype(np.float32))


def augment(kind: str, pixels: Tensor, draws: Tensor, size: int) -> Tensor:
    """Turn uint8 N×C×S×S pixels into augmented N×C×size×size values in 0-1."""
    if kind == "none":
        if pixels.shape[-2:] == (size, size):
            return pixels / 255
        draws = torch.tensor([0.0, 0.0, 1.0, 1.0]).repeat(len(pixels), 1)
    if pixels.is_cuda and draws.is_cpu:
        draws = draws.pin_memory()
    draws = draws.to(pixels.device, non_blocking=pixels.is_cuda)
    at_once = max(1, _CPU_CACHE_VALUES // pixels.shape[1:].numel())
    if not pixels.is_cpu or len(pixels) <= at_once:
        return _apply(pixels, draws, size)
    # Dozens of passes over a few images stay in the processor's cache; over a batch they do not.
    pieces = zip(pixels.split(at_once), draws.split(at_once), strict=True)
    return torch.cat([_apply(*piece, size) for piece in pieces])


def augment_each(name: str, pixels: Tensor, seeds: Sequence[int], size: int) -> Tensor:
    """The same with an augmentation that the user has registered, and a seed for each image."""
    augmented = []
    for image, seed in zip(augment("none", pixels, torch.empty(0), size), seeds, strict=True):
        with seeded(image.device, seed):
            result = plugins.augmentations[name](image)
        if (
            not isinstance(result, Tensor)
            or result.shape != image.shape
            or not result.is_floating_point()
        ):
            got = (
                f"{result.dtype}, {tuple(result.shape)}"
                if isinstance(result, Tensor)
                else type(result)
            )
            raise UserError(
                f"The augmentation {name} must return floats in 0-1 of its input's shape, "
                f"{tuple(image.shape)}, and returned {got}."
            )
        augmented.append(result.to(image))
    return torch.stack(augmented)


def known_augmentation(name: str) -> str:
    if name not in plugins.augmentations and name.lower() not in WIDTHS:
        raise unknown_name("augmentation", name, [*WIDTHS, *plugins.augmentations])
    return name if name in plugins.augmentations else name.lower()


def _draw_box(sizes: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """The first of ten boxes that fits, or else the largest central one of an allowed shape."""
    count = len(sizes)
    area = sizes.prod(1, keepdims=True) * random.uniform(*_AREA, (count, _CROP_TRIES))
    narrowest, widest = np.log(_ASPECT)
    aspect = np.exp(random.uniform(narrowest, widest, (count, _CROP_TRIES)))
    tries = np.sqrt(np.stack([area * aspect, area / aspect], axis=2)).round()
    fits = ((tries > 0) & (tries <= sizes[:, None])).all(2)
    found = fits.any(1, keepdims=True)
    central = np.minimum(sizes, (sizes[:, ::-1] * _ASPECT[1]).round())
    extent = np.where(found, tries[np.arange(count), fits.argmax(1)], central)
    room = sizes - extent
    corner = np.where(found, np.floor(random.random((count, 2)) * (room + 1)), room // 2)
    (left, top), (width, height) = (corner / sizes).T, (extent / sizes).T
    flip = random.random(count) < 0.5
    return [left + flip * width, top, np.where(flip, -width, width), height]


def _draw_colour(count: int, random: np.random.Generator) -> list[np.ndarray]:
    """Brightness, contrast, saturation and hue, in an order of each image's own.

    The first three are blends. Each takes one of three slots before the hue change or three
    after it, so that the costly hue change runs once for the whole batch.
    """
    factors = random.uniform(1 - _JITTER, 1 + _JITTER, (count, 3))
    turns = random.random((count, 4)).argsort(1)
    slots = np.where(turns[:, :3] < turns[:, 3:], turns[:, :3], turns[:, :3] + 2)
    weights = np.zeros((count, 3, 3))
    weights[:, :, 0] = factors
    weights[:, 1, 2] = 1 - factors[:, 1]
    weights[:, 2, 1] = 1 - factors[:, 2]
    blends = np.tile([1.0, 0.0, 0.0], (count, 6, 1))
    blends[np.arange(count)[:, None], slots] = weights
    hue = random.uniform(-_JITTER, _JITTER, count)
    return [blends.reshape(count, 18), hue, random.random(count) < _GREY_CHANCE]


def _apply(pixels: Tensor, draws: Tensor, size: int) -> Tensor:
    left, top, width, height = draws[:, BOX].unbind(1)
    strong = draws.shape[1] >= WIDTHS["strong"]
    widening = (draws[:, BLUR, None] * size).clamp_(min=1) if strong else 1.0
    down = _resampler(top, height, pixels.shape[2], size, widening)
    across = _resampler(left, width, pixels.shape[3], size, widening).div_(255)
    images = (pixels.flatten(1, 2).float() @ across.mT).unflatten(1, pixels.shape[1:3])
    images = (down[:, None] @ images).clamp_(0, 1)
    if draws.shape[1] >= WIDTHS["standard"]:
        images = _jitter(images, draws[:, :, None, None, None])
    if strong:
        images = _restain(images, draws[:, STAIN].unflatten(1, (3, 4)))
        images = images.lerp_(_levelled(images), draws[:, LEVEL, None, None, None])
    return images


def _resampler(
    start: Tensor, extent: Tensor, source: int, size: int, widening: Tensor | float
) -> Tensor:
    """N×size×source weights that crop, mirror and resize one axis, as Pillow's bilinear does."""
    step = (extent * (source / size))[:, None]
    centres = start[:, None] * source + step * (torch.arange(size, device=start.device) + 0.5)
    centres = (centres - 0.5).clamp_(0, source - 1)
    distance = (centres[:, :, None] - torch.arange(source, device=start.device)).abs_()
    radius = (step.abs() * widening).clamp_(min=1)
    weights = distance.neg_().add_(radius[:, None]).relu_()
    return weights.div_(weights.sum(2, keepdim=True))


def _jitter(images: Tensor, draws: Tensor) -> Tensor:
    for slot, weights in enumerate(draws[:, BLENDS].split(3, dim=1)):
        own, of_grey, of_mean = weights.unbind(1)
        if slot == 3 and images.shape[1] == 3:
            images = _turn_hue(images, draws[:, HUE])
        if images.is_cpu and bool((own == 1).all()):
            continue
        grey = _grey(images)
        offset = torch.addcmul(of_mean * grey.mean((2, 3), keepdim=True), grey, of_grey)
        images = torch.addcmul(offset, images, own).clamp_(0, 1)
    return images.lerp_(_grey(images), draws[:, GREY])


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images.clone()
    red, green, blue = images.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _levelled(images: Tensor) -> Tensor:
    """Grey, at one brightness and contrast whatever the image's own."""
    grey = _grey(images)
    spread, mean = torch.std_mean(grey, (2, 3), keepdim=True)
    return ((grey - mean) * (_LEVEL_SPREAD / (spread + 0.02)) + _LEVEL_MEAN).clamp_(0, 1)


def _turn_hue(images: Tensor, turn: Tensor) -> Tensor:
    """Hue runs round a hexagon in six units, while the largest and smallest channel stay."""
    red, green, blue = images.split(1, dim=1)
    low, high = images.amin(1, keepdim=True), images.amax(1, keepdim=True)
    chroma = high - low
    # The distance from red along the hexagon, signed by the side that the colour lies on.
    away = (green + blue).sub_(red).sub_(low).div_(chroma.clamp(min=1e-12)).add_(1)
    hue = away.copysign_(green - blue).add_(turn * 6)
    primaries = torch.arange(0, 6, 2, device=images.device).view(3, 1, 1)
    turns = (hue - primaries).div_(6)
    share = turns.sub_(turns.round()).abs_().mul_(-6).add_(2).clamp_(0, 1)
    return torch.addcmul(low, share, chroma)


def _restain(images: Tensor, stain: Tensor) -> Tensor:
    """Stains add up in optical density, so another stain is an affine map of it."""
    channels = images.shape[1]
    density = images.clamp_(min=1 / 255).log_().flatten(2)
    mixed = torch.baddbmm(stain[:, :channels, 3:], stain[:, :channels, :channels], density)
    return mixed.exp_().clamp_(max=1).view_as(images)
