"""Resizing, heatmaps as pictures, and made-up pictures to check an encoder with."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

_BLUR_IN_CELLS, _LEAST_CELLS = 0.5, 14
_SMALLEST_PICTURE, _LARGEST_PICTURE = 512, 1280
_COLD, _WARM, _HOT = (70, 0, 140), (240, 40, 0), (255, 240, 60)
_OPACITY, _TINY = 0.7, 1e-30
_LEGEND = (160, 34)


def resized(picture: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """uint8 3×H×W. Shrinking by a whole factor first is quicker, and bounds the memory."""
    smaller = picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    return np.asarray(smaller).transpose(2, 0, 1)


def made_up_picture(side: int) -> np.ndarray:
    """Coloured blobs, as uint8 3×side×side."""
    blobs = np.random.RandomState(0).randint(0, 256, (6, 6, 3), np.uint8)
    picture = Image.fromarray(blobs).resize((side, side), Image.Resampling.BILINEAR)
    return np.asarray(picture).transpose(2, 0, 1).copy()


def as_heatmap(maps: Sequence[np.ndarray], side: int) -> np.ndarray:
    """Maps of evidence that cover one picture, as side×side from 0 to 1.

    Each map's peak is as high as all its evidence, or the finest map would outshine the others.
    """
    from scipy.ndimage import gaussian_filter  # slow to import, and prediction does without

    heat = np.zeros((side, side), np.float32)
    for evidence in maps:
        # A map with a cell for each pixel comes from gradients, which are noisy at that scale.
        cells = np.array([_LEAST_CELLS if count >= side else count for count in evidence.shape])
        coarse = Image.fromarray(evidence.astype(np.float32))
        spread = np.asarray(coarse.resize((side, side), Image.Resampling.BILINEAR))
        smooth = gaussian_filter(spread, _BLUR_IN_CELLS * side / cells, mode="constant")
        heat += smooth / max(smooth.max(), _TINY) * evidence.sum()
    return heat / max(heat.max(), _TINY)


def overlay(image: Image.Image, heat: np.ndarray, legend: bool = True) -> Image.Image:
    """The heatmap in colour over the image in grey, whose own colours would pass for heat."""
    longest = min(max(*image.size, _SMALLEST_PICTURE), _LARGEST_PICTURE)
    width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
    grey = image.convert("L").resize((width, height), reducing_gap=3)
    levels = Image.fromarray((heat * 255).astype(np.uint8)).resize(grey.size)
    picture = _tinted(grey, levels)
    if legend and width >= _LEGEND[0] and height >= 2 * _LEGEND[1]:
        picture.paste(_legend(), _coldest_corner(levels))
    return picture


def _tinted(grey: Image.Image, levels: Image.Image) -> Image.Image:
    colours = ImageOps.colorize(levels, _COLD, _HOT, _WARM)
    opacity = levels.point(lambda level: _OPACITY * min(2.5 * level, 255))
    return Image.composite(colours, grey.convert("RGB"), opacity)


def _legend() -> Image.Image:
    (width, height), margin = _LEGEND, 5
    ramp = Image.linear_gradient("L").rotate(90).resize((width - 2 * margin, 9))
    legend = Image.new("RGB", _LEGEND, "white")
    legend.paste(_tinted(Image.new("L", ramp.size, 128), ramp), (margin, margin))
    draw, font = ImageDraw.Draw(legend), ImageFont.load_default(12)
    draw.text((margin, height - margin), "no evidence", "black", font, "ls")
    draw.text((width - margin, height - margin), "strongest", "black", font, "rs")
    return legend


def _coldest_corner(levels: Image.Image) -> tuple[int, int]:
    """Where the legend hides the least."""
    (width, height), heat = _LEGEND, np.asarray(levels)
    corners = [(x, y) for y in (levels.height - height, 0) for x in (0, levels.width - width)]
    return min(corners, key=lambda at: heat[at[1] : at[1] + height, at[0] : at[0] + width].max())
