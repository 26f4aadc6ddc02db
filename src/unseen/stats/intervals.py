"""How far a score, or a gain, can be trusted. `docs/report.md` gives the reasoning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, stdev, variance

import numpy as np

from unseen.stats.estimates import Estimate, average

ERROR_RATE = 0.05
ENOUGH_SEEDS = 3
ASSUMED_LUCK = 0.03
"""The most that a score's standard deviation between seeds is taken to be, until they show more."""
LUCK_OF_A_HEAD = 0.01
"""The same for a closed-form head, which depends on the seed only through its split."""
_USUAL_SHARE = 0.65
ENOUGH_SITES = 3
_DUNNETT = 0.85
"""Gains over one baseline share its noise, so m of them count as about this power of m."""
_NEW_SITE_LEVEL = 0.95  # on each side, so nine in ten

Site = Mapping[int, Estimate]
"""One held-out domain's score, or a difference between two methods' scores, by seed."""


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float

    def within(self, least: float, most: float) -> "Interval":
        return Interval(self.mean, max(self.low, least), min(self.high, most))


def interval_of(estimate: Estimate) -> Interval:
    """One model's score, allowing for the choice of images."""
    return at_these_sites([{0: estimate}]).within(*estimate.bounds)


def at_these_sites(sites: Sequence[Site], luck: float = 0, comparisons: int = 1) -> Interval:
    """The mean over exactly these sites, allowing for the choice of images and of seeds.

    `luck` is the standard deviation between seeds that would be no surprise. Of `comparisons`
    gains that are truly nil, one or more are found above zero about one time in twenty.
    """
    level = 1 - ERROR_RATE / max(comparisons**_DUNNETT, 2)
    overall = average([average(list(site.values())) for site in sites])
    images = _student(max(len(overall.groups) - 1, 1), level) * math.sqrt(overall.variance)
    margin = math.hypot(images, _seed_margin(sites, luck, level))
    # A few images of a rare class can all be right, and show no variance. As in Clopper and
    # Pearson's interval, each end allows for one more of the weightiest, which goes the other way.
    down, up = (room + math.hypot(margin, 2 * room) for room in _room(overall))
    return Interval(overall.value, overall.value - down, overall.value + up)


def at_a_new_site(sites: Sequence[Site], luck: float = 0) -> Interval | None:
    """Where nine in ten further sites like these would lie, if there are enough to tell."""
    if len(sites) < ENOUGH_SITES:
        return None
    here = at_these_sites(sites, luck)
    spread = stdev(fmean(each.value for each in site.values()) for site in sites)
    between = _student(len(sites) - 1, _NEW_SITE_LEVEL) * spread * math.sqrt(1 + 1 / len(sites))
    down, up = (math.hypot(between, end - here.mean) for end in (here.low, here.high))
    return Interval(here.mean, here.mean - down, here.mean + up)


def _student(freedom: int, level: float) -> float:
    from scipy.special import stdtrit  # Every model imports this module, for its verdict.

    return stdtrit(freedom, level)


def _room(estimate: Estimate) -> tuple[float, float]:
    return float(estimate.fall.max()), float(estimate.rise.max())


def _seed_margin(sites: Sequence[Site], luck: float, level: float) -> float:
    seeds = set.intersection(*map(set, sites))
    assumed = luck**2 / min(map(len, sites))
    unmeasured = (
        NormalDist().inv_cdf(level) * math.sqrt(assumed) if len(seeds) < ENOUGH_SEEDS else 0
    )
    if len(seeds) < 2:
        return unmeasured
    runs = [average([site[seed] for site in sites]) for seed in seeds]
    if all(np.array_equal(run.pull, runs[0].pull) and run.value == runs[0].value for run in runs):
        return 0  # the seed plays no part
    # Seeds also differ in which images they happen to get right, which is counted with the images.
    freedom = len(runs) - 1
    by_image = (fmean(run.variance for run in runs) - average(runs).variance) / freedom
    measured = max(variance(run.value for run in runs) / len(runs) - by_image, 0)
    # A few seeds often agree by chance, so what is usual counts as one seed more.
    steadied = (freedom * measured + _USUAL_SHARE**2 * assumed) / (freedom + 1)
    return max(
        unmeasured,
        _student(freedom + 1, level) * math.sqrt(steadied),
        _student(freedom, level) * math.sqrt(max(measured - assumed, 0)),
    )
