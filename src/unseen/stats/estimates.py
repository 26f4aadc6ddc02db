"""A score together with each group's part in it, from which its uncertainty follows."""

from collections.abc import Sequence
from dataclasses import dataclass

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

    @classmethod
    def summed(cls, value: float, groups: np.ndarray, *parts: np.ndarray) -> "Estimate":
        """From a `pull`, `fall` and `rise` in which a group may come more than once."""
        names, codes = np.unique(groups, return_inverse=True)
        # Summing leaves a residue that would make a perfect score imperfect and a tie a lead.
        return cls(round(float(value), _DECIMALS), names, *(np.bincount(codes, p) for p in parts))

    @property
    def variance(self) -> float:
        return float(self.pull @ self.pull)

    def __sub__(self, other: "Estimate") -> "Estimate":
        opposite = Estimate(-other.value, other.groups, -other.pull, other.rise, other.fall)
        return total([self, opposite])


def total(estimates: Sequence[Estimate], scale: float = 1) -> Estimate:
    groups = np.concatenate([each.groups for each in estimates])
    parts = np.concatenate([[each.pull, each.fall, each.rise] for each in estimates], axis=1)
    return Estimate.summed(scale * sum(each.value for each in estimates), groups, *scale * parts)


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
