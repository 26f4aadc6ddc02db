"""Images of more than 8 bits: their values, and the window that brings them down to 8."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

Window = tuple[float, float]
"""The values that become black and white."""

FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
LEAST_SPREAD = 1 / 4
"""A picture that uses less of its full scale is stretched."""
_OVERSHOOT = 0.25
"""Interpolation leaves the values of an array a little outside 0-1."""
_LARGEST_MEASUREMENT = 1e30
"""Programs mark missing floats with the largest or smallest value that the type holds."""
_FILL_VALUES = (-9999, -32767, -32768, -99999)
"""Maps often mark missing values with one of these, and do not declare it."""
_VALUES_AT_ONCE = 1 << 20


class Levels(NamedTuple):
    """All that the choice of an image's window depends on. A hot pixel changes none of it."""

    least: float
    """The 0.1 percentile."""
    low: float
    """The 1st percentile."""
    high: float
    """The 99th percentile."""
    most: float
    """The 99.9 percentile."""
    is_float: float
    array_scale: float
    """1 or 255 for an array that seems to hold an ordinary picture in that range, or else 0."""


@dataclass(frozen=True, eq=False)
class DeepImage:
    """The values behind a decoded picture, which carries them as `info["deep"]`."""

    values: np.ndarray
    """Upright, H×W or H×W×3."""
    missing: np.ndarray | None = None
    """True for each value that the file declares to be no data or padding."""
    alpha: np.ndarray | None = None
    inverted: bool = False
    """Whether the lowest value is white."""
    is_array: bool = False
    pillow_window: Window | None = None
    """How Pillow cuts this kind of file to 8 bits, if models that store no rule saw it so."""

    @cached_property
    def levels(self) -> Levels:
        height, width = self.values.shape[:2]
        step = math.ceil(math.sqrt(height * width / _VALUES_AT_ONCE)) | 1  # odd, for mosaics
        sample = self.values[::step, ::step]
        numbers = sample.astype(float)
        counts = (np.abs(numbers) < _LARGEST_MEASUREMENT) & ~np.isin(numbers, _FILL_VALUES)
        if self.missing is not None:
            counts &= ~self.missing[::step, ::step]
        if self.alpha is not None:
            counts[self.alpha[::step, ::step] == 0] = False
        ranked = np.sort(sample[counts]) if counts.any() else np.zeros(1)

        def ends(one_in: int) -> Window:
            bands = 3 if sample.ndim == 3 else 1
            skipped = min(len(ranked) // one_in + bands, len(ranked) // 16)
            return float(ranked[skipped]), float(ranked[-1 - skipped])

        # In a sparse picture, the few values that differ from the background are all there is.
        least, most = ends(1000) if any(ends(1000)) else (float(ranked[0]), float(ranked[-1]))
        low, high = ends(100) if len(set(ends(100))) > 1 else (least, most)
        array_scale = self._array_scale(least, most)
        return Levels(least, low, high, most, self.values.dtype.kind in "bf", array_scale)

    def picture(self, window: Window | None = None) -> Image.Image:
        """As 8-bit RGB. Missing values are black, and transparent pixels white."""
        window = window or own_window(self.levels)
        grey = between(self.values, *window)
        if self.inverted:
            np.subtract(255, grey, out=grey)
        if self.missing is not None:
            grey[self.missing] = 0
        picture = Image.fromarray(grey).convert("RGB")
        if self.alpha is not None:
            picture.putalpha(Image.fromarray(self.alpha))
            picture = on_white(picture)
        picture.info |= {"deep": self, "window": window}
        return picture

    def per_image_picture(self) -> Image.Image:
        """As models that store no rule have always seen it, with its missing values counted."""
        picture = replace(self, missing=None).picture(self.per_image_window[0])
        picture.info = {"deep": self}
        return picture

    @cached_property
    def per_image_window(self) -> tuple[Window, bool]:
        """The window of models that store no rule, and whether it is a full scale.

        One extreme pixel can change it. It must stay as it is, since they were trained with it.
        """
        if self.pillow_window:
            return self.pillow_window, True
        if scale := self.is_array and self._array_scale(self.values.min(), self.values.max()):
            return (0, scale), True
        finite = self.values.astype(np.float32).ravel()
        if self.values.dtype.kind == "f":
            finite = finite[np.isfinite(finite)]
        if not finite.size:
            return (0, 1), False
        least, most = float(finite.min()), float(finite.max())
        low, high = map(float, np.percentile(finite, (0.1, 99.9), overwrite_input=True))
        if low == high:
            low, high = least, most
        scale = full_scale(most) if least >= 0 else 0
        if scale and (low == high or high - low >= LEAST_SPREAD * scale):
            return (0, scale), True
        return (low, high), False

    def _array_scale(self, least: float, most: float) -> int:
        if not self.is_array:
            return 0
        if self.values.dtype.kind in "bf" and least >= -_OVERSHOOT and most <= 1 + _OVERSHOOT:
            return 1
        return 255 if least >= 0 and most <= 255 else 0


def deep_image_of(picture: Image.Image) -> DeepImage | None:
    return picture.info.get("deep")


def full_scale(most: float) -> int:
    """The top of the smallest usual range, such as 12 bits, that holds this value; or 0."""
    return next((scale for scale in FULL_SCALES if most <= scale), 0)


def own_window(levels: Levels, least_spread: float = LEAST_SPREAD) -> Window:
    """For an image alone: its full scale, or its own ends if it uses too little of that."""
    if levels.array_scale:
        return 0, levels.array_scale
    scale = full_scale(levels.most) if levels.least >= 0 else 0
    spread = levels.most - levels.least
    if scale and (not spread or spread >= least_spread * scale):
        return 0, scale
    return levels.least, levels.most


def between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """Map `black` to 0 and `white` to 255. What is not a number becomes black."""
    grey = np.empty(values.shape, np.uint8)
    # Single precision would lose a small contrast on a large offset.
    exact: type = np.float64 if abs(white - black) < abs(black) * 2**-16 else np.float32
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in strips(values.shape[0], values[0].size):
            unit = (values[rows].astype(exact) - black) / ((white - black) or 1)
            grey[rows] = np.rint(np.nan_to_num(unit).clip(0, 1) * 255)
    return grey


def strips(height: int, width: int) -> Iterator[slice]:
    """A few rows at a time, so that no step copies a large image whole."""
    rows = max(1, _VALUES_AT_ONCE // max(width, 1))
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def on_white(image: Image.Image) -> Image.Image:
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
