"""Heatmaps as pictures, and made-up pictures to check an encoder with."""

import numpy as np
from PIL import Image, ImageOps

_BLUR = 1 / 28
_SMALLEST_PICTURE, _LARGEST_PICTURE = 224, 1024
_COLD, _WARM, _HOT = (70, 0, 140), (240, 40, 0), (255, 240, 60)
_OPACITY = 0.7


def made_up_picture(side: int) -> np.ndarray:
    """Coloured blobs, as uint8 3×side×side."""
    blobs = np.random.RandomState(0).randint(0, 256, (6, 6, 3), np.uint8)
    picture = Image.fromarray(blobs).resize((side, side), Image.Resampling.BILINEAR)
    return np.asarray(picture).transpose(2, 0, 1).copy()


def as_heatmap(evidence: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Evidence weighted by how far the pixels are from their mean colour, smoothed, in 0-1."""
    from scipy.ndimage import gaussian_filter  # slow to import, and prediction does without

    blur = len(evidence) * _BLUR
    contrast = np.square(pixels - pixels.mean((1, 2), keepdims=True)).sum(0)
    heat = evidence * np.sqrt(gaussian_filter(contrast, blur / 2))
    heat = gaussian_filter(heat, blur, mode="constant")
    return (heat / max(heat.max(), np.finfo(np.float32).tiny)).astype(np.float32)


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The heatmap in colour over the image in grey, whose own colours would pass for heat."""
    longest = min(max(*image.size, _SMALLEST_PICTURE), _LARGEST_PICTURE)
    width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
    grey = image.convert("L").resize((width, height)).convert("RGB")
    levels = Image.fromarray((heat * 255).astype(np.uint8)).resize(grey.size)
    colours = ImageOps.colorize(levels, _COLD, _HOT, _WARM)
    return Image.composite(colours, grey, levels.point(lambda v: _OPACITY * min(2.5 * v, 255)))
