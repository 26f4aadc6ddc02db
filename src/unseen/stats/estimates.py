"""A score together with each group's part in it, from which its uncertainty follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

_DECIMALS = 12
"""Finer than one image's share of a score, and coarser than floating-point error."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """Estimates add and subtract group by group, so that shared images count once."""

    value: float
    groups: np.ndarray
    pull: np.ndarray
    """How far each group moves the value. The squares sum to its variance."""
    fall: np.ndarray
    rise: np.ndarray
    """How far one more such group would move it, if wholly wrong or wholly right."""
    bounds: tuple[float, float] = (0, 1)
    """The least and the most that such a score can be."""

    @classmethod
    def summed(cls, value: float, groups: np.ndarray, *parts: np.ndarray) -> "Estimate":
        """From a `pull`, `fall` and `rise` in which a group may come more than once."""
        names, codes = np.unique(groups, return_inverse=True)
        # Summing leaves a residue that would make a perfect score imperfect and a tie a lead.
        pull, fall, rise = (np.bincount(codes, part) for part in parts)
        return cls(round(float(value), _DECIMALS), names, pull, fall, rise)

    @property
    def variance(self) -> float:
        return float(self.pull @ self.pull)

    def __neg__(self) -> "Estimate":
        return Estimate(-self.value, self.groups, -self.pull, self.rise, self.fall)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return total([self, -other])


def total(estimates: Sequence[Estimate], scale: float = 1) -> Estimate:
    groups = np.concatenate([each.groups for each in estimates])
    parts = np.concatenate([[each.pull, each.fall, each.rise] for each in estimates], axis=1)
    whole = Estimate.summed(scale * sum(each.value for each in estimates), groups, *scale * parts)
    return replace(whole, bounds=estimates[0].bounds)


def average(estimates: Sequence[Estimate]) -> Estimate:
    return estimates[0] if len(estimates) == 1 else total(estimates, 1 / len(estimates))


def mean_of(values: np.ndarray, groups: np.ndarray, strata: np.ndarray | None = None) -> Estimate:
    """The mean of values from 0 to 1; with `strata`, the mean of each one's mean."""
    strata = np.zeros(len(values), int) if strata is None else strata
    _, strata, sizes = np.unique(strata, return_inverse=True, return_counts=True)
    means = np.bincount(strata, values) / sizes

    _, first, cells = np.unique(groups * len(sizes) + strata, True, True)
    within = strata[first]
    share, level = np.bincount(cells) / sizes[within], means[within]
    # A group is measured against a mean that it is part of, which hides some of its distance.
    # One that is a whole stratum has nothing to be measured against, and counts from the middle.
    alone = share == 1
    distance = np.bincount(cells, values) / sizes[within] - share * np.where(alone, 0.5, level)
    pull = distance / np.sqrt(np.where(alone, 1, 1 - share))
    room = share / (1 + share)
    parts = np.array([pull, room * level, room * (1 - level)]) / len(sizes)
    return Estimate.summed(means.mean(), groups[first], *parts)


def linearised(
    value: float, influence: np.ndarray, groups: np.ndarray, bounds: tuple[float, float]
) -> Estimate:
    """Any smooth score. `influence` is its slope in each image's share, and has a mean of zero."""
    names, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    share = sizes / len(groups)
    # As in `mean_of`, a group hides some of its own distance.
    pull = np.bincount(codes, influence) / len(groups) / np.sqrt(np.where(share < 1, 1 - share, 1))
    room, top = share / (1 + share), min(bounds[1], 2 * value) if bounds[1] > 1 else 1
    return Estimate(float(value), names, pull, room * abs(value), room * (top - value), bounds)
