"""Whether labelled images show that a rate reaches a target, however often that is asked.

The evidence is the wealth from betting, group by group, that the rate exceeds the target. If it
does not, Ville's inequality says that the wealth ever grows twentyfold at most one time in twenty.
`docs/new-site.md` gives the formula.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

RISK = 0.05
_STAKES = (np.arange(400) + 0.5) / 400
"""The shares of the wealth to bet. Averaging over them leaves nothing to tune."""
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Tally:
    """A rate, as independent groups. Each entry stands for `repeats` groups that are alike."""

    right: np.ndarray
    size: np.ndarray
    """The weight of a group's right answers and of all its answers. The largest size is 1."""
    repeats: np.ndarray

    @classmethod
    def of(cls, correct: np.ndarray, groups: np.ndarray, strata: np.ndarray | None = None) -> Self:
        """The share that is correct; with `strata`, the mean of each one's share."""
        weights = np.ones(len(correct)) if strata is None else 1 / np.bincount(strata)[strata]
        codes = np.unique(groups, return_inverse=True)[1]
        sums = np.stack([np.bincount(codes, weights * correct), np.bincount(codes, weights)])
        (right, size), repeats = np.unique(sums / sums[1].max(), axis=1, return_counts=True)
        return cls(right, size, repeats)

    @classmethod
    def expected(cls, rate: float, images: int) -> Self:
        """Independent images, of which the share `rate` is right."""
        return cls(np.array([1.0, 0]), np.ones(2), images * np.array([rate, 1 - rate]))

    @property
    def rate(self) -> float:
        return float(self.repeats @ self.right / (self.repeats @ self.size))

    def opposite(self) -> Self:
        return replace(self, right=self.size - self.right)

    def surplus(self, target: float, times: float = 1) -> float:
        """Positive once the rate is shown to exceed `target`. `times` multiplies the groups."""
        gains = np.log1p(_STAKES[:, None] * (self.right / target - self.size))
        return float(logsumexp(times * gains @ self.repeats, b=RISK / len(_STAKES)))

    def lower_bound(self) -> float:
        return 0.0 if self.surplus(_TINY) <= 0 else float(brentq(self.surplus, _TINY, 1))

    def upper_bound(self) -> float:
        return 1 - self.opposite().lower_bound()

    def growth_needed(self, target: float) -> float:
        """How many times as many groups, with results like these, would give a decision."""
        if self.rate < target:
            return self.opposite()._growth_to_exceed(1 - target)
        return self._growth_to_exceed(target)

    def _growth_to_exceed(self, target: float) -> float:
        # A rate exactly on the target would never be decided, but the true one will lie off it.
        distances = self.right - self.rate * self.size
        error = math.sqrt(self.repeats @ np.square(distances)) / (self.repeats @ self.size)
        target = min(target, self.rate - error / 2)
        times = 1.0
        while self.surplus(target, times) < 0 and times < 1e6:
            times *= 1.02
        return times
