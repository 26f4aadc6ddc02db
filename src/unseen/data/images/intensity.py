"""How a model turns images of more than 8 bits into the 8-bit pictures that it sees."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import (
    FULL_SCALES,
    Levels,
    Window,
    deep_image_of,
    full_scale,
    own_window,
)

LEAST_SPREAD_ALONE = 1 / 8
"""A model's 8-bit training images were never stretched, so it stretches later than a viewer."""
OVERSHOOT = 1.125
"""Resampling and rounding leave values a little above a full scale."""
_NEW_DEPTH_ODDS = 0.01
"""The prior odds of a bit depth that no source has, against one that a source has."""
_RARE = 0.02
_OTHER_UNIT = 1000
"""Floats this many times smaller than the sources' are in another unit, and not just dark."""


@dataclass(frozen=True)
class Cluster:
    """Five or more source images of a similar level: a Gaussian over their `log_levels`."""

    share: float
    mean: tuple[float, float]
    covariance: tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class IntensityRule:
    """With no window, each image is scaled by the bit depth that its own values suggest."""

    window: Window | None = None
    """The range that the source images share, at the bit depth of the largest source."""
    gains: tuple[float, ...] = (1.0,)
    """The factor from that bit depth to each one among the sources."""
    clusters: tuple[Cluster, ...] = ()
    """In order of level. They tell the bit depth of a new image."""
    contrast: float = 1.0
    """Magnifies the variation within an image, where the window would leave all images flat."""
    stretches: bool = False
    """Whether each image fills the grey scale, because the sources share no range."""
    by_extremes: bool = False
    """See `per_image`."""

    @classmethod
    def per_image(cls) -> Self:
        """The rule of models that store none: an image's extreme values choose its scale."""
        return cls(by_extremes=True)

    def apply(self, picture: Image.Image) -> Image.Image:
        """The picture as the model sees it. Any rule that was applied before has no effect."""
        deep = deep_image_of(picture)
        if deep is None:
            return picture
        if self.by_extremes:
            return deep.per_image_picture()
        window = self.window_for(deep.levels)
        return picture.copy() if window == picture.info.get("window") else deep.picture(window)

    def window_for(self, levels: Levels) -> Window:
        if self.stretches and levels.least < levels.most:
            return levels.least, levels.most
        if self.window is None:
            return own_window(levels, LEAST_SPREAD_ALONE)
        gain = self._gain_of(levels)
        black, white = self.window[0] * gain, self.window[1] * gain
        too_dark = log_levels(levels)[0] + math.log2(_OTHER_UNIT / gain) < self._usual[0]
        if levels.is_float and too_dark:
            return own_window(levels)
        if self.contrast == 1 and black <= levels.low and levels.high <= white:
            return black, white
        # The image keeps its place between black and white. One that lies beyond an end is shown
        # at that end, with its contrast, where clipping would leave it blank.
        spread = levels.high - levels.low
        room = white - black - spread
        place = min(max((levels.low - black) / room, 0), 1) if room > 0 else 0
        width = max((white - black) / self.contrast, spread)
        black = levels.low - place * (width - spread)
        return black, black + width

    def _gain_of(self, levels: Levels) -> float:
        """The likeliest bit depth. A level that is usual at a source needs no new one."""
        level, spread = log_levels(levels)
        known = list(self.gains)
        if self.window == (0, self._full_scale):
            known = [gain for gain in known if self._holds(gain, levels.high)] or [max(known)]
        odds = dict.fromkeys(known, 1.0)
        darkest, brightest = self._usual
        if not any(darkest <= level - math.log2(gain) <= brightest for gain in known):
            odds = dict.fromkeys(self._other_gains(levels), _NEW_DEPTH_ODDS) | odds
        if len(odds) == 1 or not math.isfinite(level):
            return known[0]
        log_shares, means, precisions = self._mixture
        gaps = np.array([level, spread]) - np.log2(list(odds))[:, None, None] - means
        distances = np.einsum("gci,cij,gcj->gc", gaps, precisions, gaps)
        scores = np.logaddexp.reduce(log_shares - distances / 2, axis=1)
        return list(odds)[np.argmax(scores + np.log(list(odds.values())))]

    def _other_gains(self, levels: Levels) -> list[float]:
        assert self.window
        # Signed values are measurements, such as Hounsfield units, whatever holds them.
        if is_signed(*self.window) or is_signed(levels.low, levels.high):
            return []
        scales = FULL_SCALES if levels.is_float else FULL_SCALES[1:]
        return [
            gain
            for gain in (scale / self._full_scale for scale in scales)
            if self._holds(gain, levels.most)
            and all(abs(math.log2(gain / known)) > 1 for known in self.gains)
        ]

    def _holds(self, gain: float, value: float) -> bool:
        """Whether an image of this bit depth can have this value."""
        return value <= self._full_scale * gain * OVERSHOOT

    @property
    def _full_scale(self) -> float:
        assert self.window
        top = max(map(abs, self.window))
        return full_scale(top / OVERSHOOT) or top

    @cached_property
    def _usual(self) -> tuple[float, float]:
        """The range of the sources' levels, without a few stray images."""
        shares = np.cumsum([cluster.share for cluster in self.clusters])
        first, last = np.searchsorted(shares, [_RARE, 1 - _RARE])
        return self.clusters[first].mean[0], self.clusters[last].mean[0]

    @cached_property
    def _mixture(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        covariances = np.array([cluster.covariance for cluster in self.clusters])
        shares = np.array([cluster.share for cluster in self.clusters])
        return (
            np.log(shares / np.sqrt(np.linalg.det(covariances))),
            np.array([cluster.mean for cluster in self.clusters]),
            np.linalg.inv(covariances),
        )


def log_levels(levels: Levels) -> tuple[float, float]:
    """The base-2 logarithms of an image's largest magnitude and of its spread.

    Two more bits add 2 to both. A brighter scene often adds to the first alone.
    """
    level = max(abs(levels.low), abs(levels.high))
    if not level:
        return -math.inf, -math.inf
    return math.log2(level), math.log2(max(levels.high - levels.low, level / FULL_SCALES[-1]))


def is_signed(low: float, high: float) -> bool:
    """Noise and interpolation alone go only a little below zero."""
    return low < -0.01 * abs(high)
