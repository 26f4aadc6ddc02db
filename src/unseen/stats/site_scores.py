"""One model's scores at the sites that it never trained on, with intervals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

import numpy as np

from unseen.stats.estimates import Estimate
from unseen.stats.intervals import ASSUMED_LUCK, Interval, Site, at_these_sites
from unseen.stats.metrics import BALANCED_ACCURACY, Answers, Measure, Metric, recall


@dataclass(eq=False)
class SiteScores:
    answers: Mapping[str, Mapping[int, Answers]]
    """By site and seed. A group that spans sites has the same number at each."""
    classes: Sequence[str]
    most_luck: float = ASSUMED_LUCK
    chief: Metric = BALANCED_ACCURACY
    """What the verdict goes by."""
    _measured: dict[Measure, dict[str, Site]] = field(default_factory=dict)

    @cached_property
    def first_seed(self) -> dict[str, Answers]:
        return {site: next(iter(seeds.values())) for site, seeds in self.answers.items()}

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """By site, the images of each class."""
        return {site: each.counts(len(self.classes)) for site, each in self.first_seed.items()}

    def sites(self, measure: Measure) -> dict[str, Site]:
        """The sites at which `measure` is defined."""
        if measure not in self._measured:
            found = {site: _defined(measure, seeds) for site, seeds in self.answers.items()}
            self._measured[measure] = {name: site for name, site in found.items() if site}
        return self._measured[measure]

    def by_site(self, measure: Measure) -> dict[str, float]:
        """Each site's mean over seeds."""
        return {name: mean_over([site]) for name, site in self.sites(measure).items()}

    def counted(self, metric: Metric | None = None) -> list[str]:
        """The sites that a mean is over. A constant answer is perfect at a site of one class."""
        defined = list(self.sites((metric := metric or self.chief).measure))
        mixed = [site for site in defined if not self.first_seed[site].has_one_class]
        return mixed if mixed and metric.needs_two_classes else defined

    def interval(self, measure: Measure, names: Collection[str]) -> Interval | None:
        """The mean over these sites, unless it is unknown at one of them."""
        sites = self.sites(measure)
        if not names or any(name not in sites for name in names):
            return None
        return self._interval([sites[name] for name in names])

    def mean(self, metric: Metric | None = None, names: Collection[str] = ()) -> Interval:
        """Over these sites, or else the counted ones."""
        sites = self.sites((metric or self.chief).measure)
        return self._interval([sites[name] for name in names or self.counted(metric)])

    def guessing(self, metric: Metric | None = None, names: Collection[str] = ()) -> float:
        """What `mean` would be for the best answer that ignores the image."""
        sites = [self.first_seed[name] for name in names or self.counted(metric)]
        return (metric or self.chief).guessing(sites, len(self.classes))

    @cached_property
    def together(self) -> dict[int, Answers]:
        """By seed, the answers of all sites."""
        by_site = self.answers.values()
        if seeds := sorted(set.intersection(*map(set, by_site))):
            return {seed: Answers.joined([site[seed] for site in by_site]) for seed in seeds}
        return {0: Answers.joined([next(iter(site.values())) for site in by_site])}

    def pooled(self, measure: Measure) -> Interval | None:
        """Over the images of all sites together."""
        site = _defined(measure, self.together) if self.answers else None
        return self._interval([site]) if site else None

    @cached_property
    def recalls(self) -> dict[int, Interval]:
        """Over all sites together, the weakest class first."""
        codes = range(len(next(iter(self.counts.values()), ())))
        found = {code: self.pooled(of_class(recall, code)) for code in codes}
        known = {code: interval for code, interval in found.items() if interval}
        return dict(sorted(known.items(), key=lambda item: item[1].mean))

    def luck(self, sites: Sequence[Site]) -> float:
        """How much of a score may come from the seed. A model that hardly errs has little room."""
        if _bounds(sites)[1] > 1:  # an error, in its own unit
            return self.most_luck * mean_over(sites)
        return min(self.most_luck, (1 - mean_over(sites)) / 3)

    def _interval(self, sites: Sequence[Site]) -> Interval:
        return at_these_sites(sites, self.luck(sites)).within(*_bounds(sites))


def mean_over(sites: Sequence[Site]) -> float:
    return round(fmean(fmean(each.value for each in site.values()) for site in sites), 9)


def of_class(measure: Callable[[Answers, int], Estimate | None], code: int) -> Measure:
    return lambda answers: measure(*answers.of_output(code))


def _bounds(sites: Sequence[Site]) -> tuple[float, float]:
    return next(iter(sites[0].values())).bounds


def _defined(measure: Measure, seeds: Mapping[int, Answers]) -> Site:
    """Seeds may split a site differently, and some then leave a measure undefined."""
    return {seed: found for seed, answers in seeds.items() if (found := measure(answers))}
