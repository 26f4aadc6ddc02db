"""How far a mean over held-out domains can be trusted. `docs/report.md` gives the reasoning.

A percentile bootstrap over a handful of domains is far too narrow. So the variance that
resampling would give is worked out for domains, seeds and groups of images apart, and each is
widened by Student's t for the number of them that there are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

ERROR_RATE = 0.05
ENOUGH_DOMAINS = 4
ASSUMED_SPREAD = 0.025
"""The standard deviation of a gain between domains, assumed for each one short of enough."""
ENOUGH_SEEDS = 3
ASSUMED_LUCK = 0.01
"""The same between seeds."""
_LEAST_FREEDOM = ENOUGH_DOMAINS - 1
_DECIMALS = 9
"""Finer than one image's share of a score, and coarser than floating-point error."""


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    """One held-out domain's scores, or differences between two methods' scores."""

    by_seed: dict[int, float]
    by_image: np.ndarray
    """Each image's value, averaged over those seeds."""
    weights: np.ndarray
    """Each image's share of the domain's score."""
    groups: np.ndarray

    @property
    def mean(self) -> float:
        # Summing leaves a residue that would make a perfect score imperfect and a tie a lead.
        return round(float(np.mean(list(self.by_seed.values()))), _DECIMALS)


def gain_interval(samples: Sequence[Sample], comparisons: int = 1) -> Interval:
    """The mean gain over domains. All of `comparisons` such intervals hold together at 95%."""
    level = 1 - ERROR_RATE / (2 * comparisons)
    means = np.array([sample.mean for sample in samples])
    within, image_variance, image_freedom = _image_noise(samples)

    # The domains' means also differ through image noise, which is counted once, on its own.
    measured = len(means) - 1
    between = max(float(means.var(ddof=1)) - within, 0) if measured else 0
    freedom = max(measured, _LEAST_FREEDOM)
    between = (measured * between + (freedom - measured) * ASSUMED_SPREAD**2) / freedom

    seeds = min(len(sample.by_seed) for sample in samples)
    unmeasured = max(ENOUGH_SEEDS - seeds, 0) / (ENOUGH_SEEDS - 1)
    parts = [
        (between / len(means), freedom if measured else math.inf),
        (image_variance, image_freedom),
        _seed_noise(samples),
        (unmeasured * ASSUMED_LUCK**2 / seeds, math.inf),
    ]
    margin = math.sqrt(sum(variance * stdtrit(df, level) ** 2 for variance, df in parts))
    mean = float(means.mean())
    return Interval(mean, max(mean - margin, -1), min(mean + margin, 1))


def score_interval(samples: Sequence[Sample]) -> Interval:
    """The mean score on exactly these domains, allowing only for the choice of images."""
    _, variance, freedom = _image_noise(samples)
    mean = float(np.mean([sample.mean for sample in samples]))
    margin = stdtrit(freedom, 1 - ERROR_RATE / 2) * math.sqrt(variance)
    # A perfect score has no variance, yet proves no more than the rule of three allows.
    margin = max(margin, 3 / (freedom + len(samples)))
    return Interval(mean, max(mean - margin, 0), min(mean + margin, 1))


def new_domain_interval(samples: Sequence[Sample]) -> Interval | None:
    """Where nine in ten further domains like these would score; None for under three."""
    if len(samples) < 3:
        return None
    means = np.array([sample.mean for sample in samples])
    margin = stdtrit(len(means) - 1, 0.95) * means.std(ddof=1) * math.sqrt(1 + 1 / len(means))
    here = score_interval(samples)
    low = min(max(here.mean - margin, 0), here.low)
    return Interval(here.mean, low, max(min(here.mean + margin, 1), here.high))


def _image_noise(samples: Sequence[Sample]) -> tuple[float, float, int]:
    """From resampling groups: a domain's typical variance, the mean's, and degrees of freedom."""
    names, pulls = [], []
    for sample in samples:
        groups, codes = np.unique(sample.groups, return_inverse=True)
        centred = sample.by_image - sample.weights @ sample.by_image
        correction = math.sqrt(len(groups) / max(len(groups) - 1, 1))
        names.append(groups)
        pulls.append(np.bincount(codes, sample.weights * centred) * correction)
    # A group that appears in several domains moves them together.
    groups, codes = np.unique(np.concatenate(names), return_inverse=True)
    overall = np.bincount(codes, np.concatenate(pulls)) / len(samples)
    within = float(np.mean([pull @ pull for pull in pulls]))
    freedom = min(len(codes) - len(samples), len(groups) - 1)
    return within, float(overall @ overall), max(freedom, 1)


def _seed_noise(samples: Sequence[Sample]) -> tuple[float, int]:
    """The mean's variance from luck that a seed brings to every domain, and its freedom."""
    seeds = sorted(set.intersection(*(set(sample.by_seed) for sample in samples)))
    if len(seeds) < 2:
        return 0, 1
    cells = np.array([[sample.by_seed[seed] for seed in seeds] for sample in samples])
    variance = float(cells.mean(axis=0).var(ddof=1))
    if len(samples) > 1:
        # Luck that differs by domain already shows in the spread between domains.
        rest = cells - cells.mean(axis=0) - cells.mean(axis=1, keepdims=True) + cells.mean()
        variance -= float((rest**2).sum()) / ((len(samples) - 1) * (len(seeds) - 1) * len(samples))
    return max(variance, 0) / len(seeds), max(len(seeds) - 1, _LEAST_FREEDOM)
