"""Methods that can be compared: the same data, preset and backbone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from more_itertools import map_reduce

from unseen.learners.registry import AUTO
from unseen.linear.operating_point import OperatingPoint
from unseen.presets import preset_named
from unseen.report.options import ReportOptions
from unseen.report.scores import Row, mean_over, rows_of
from unseen.runs.record import RunRecord
from unseen.runs.stored import StoredRun
from unseen.stats.intervals import Interval, at_a_new_site, at_these_sites
from unseen.stats.metrics import (
    ACCURACY,
    AUROC,
    BALANCED_ACCURACY,
    Metric,
    best_constant,
    metric_named,
)
from unseen.stats.subgroups import subgroups_of
from unseen.support.errors import UserError

LEVEL = 0.01
"""Methods that differ by less are level."""
_LEAST_SKILL = 0.2
"""The share of the way from a constant answer to a perfect score below which a model is no use."""


@dataclass(frozen=True)
class Gain:
    over: Row
    here: Interval
    """The mean on the held-out domains."""
    new_site: Interval | None
    by_domain: list[float]
    """On each domain where both were run with the same split and seed."""

    @property
    def ahead(self) -> int:
        return sum(gain > 0 for gain in self.by_domain)


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]
    options: ReportOptions

    @cached_property
    def record(self) -> RunRecord:
        """Any run's, for what they all share."""
        return self.rows[0].runs[0].record

    @property
    def follows_paper(self) -> bool:
        return preset_named(self.record.settings.preset).paper is not None

    @cached_property
    def metric(self) -> Metric:
        default = ACCURACY if self.follows_paper else BALANCED_ACCURACY
        return metric_named(self.options.metric) if self.options.metric else default

    @property
    def classes(self) -> list[str]:
        return self.rows[0].classes

    @cached_property
    def point(self) -> OperatingPoint | None:
        """With two classes: the positive one, and any rate that the recommended runs aimed at."""
        if len(self.classes) != 2:
            return None
        settings = self.best.runs[0].record.settings
        rates = settings.specificity, settings.sensitivity
        trained = OperatingPoint.of(self.classes, settings.positive, *rates)
        return trained.seen_from(OperatingPoint.of(self.classes, self.options.positive).positive)

    @cached_property
    def domains(self) -> list[str]:
        scored = dict.fromkeys(domain for row in self.rows for domain in row.cells)
        return [d for d in {**self.record.data.counts, **scored} if d in scored]

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({seed for row in self.rows for seeds in row.cells.values() for seed in seeds})

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """By held-out domain, the scored images of each class."""
        cells = {domain: row.first(domain) for row in self.rows for domain in row.cells}
        return {
            domain: np.bincount(cells[domain].answers.labels, minlength=len(self.classes))
            for domain in self.domains
        }

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.sum(list(self.counts.values()), axis=0)

    @cached_property
    def one_class_domains(self) -> list[str]:
        return [domain for domain, counts in self.counts.items() if np.count_nonzero(counts) == 1]

    @cached_property
    def paths(self) -> dict[int, str]:
        """By row: as the user's table has them, or else as far as the runs know them."""
        if self.options.fingerprint == self.record.data.fingerprint:
            return dict(enumerate(self.options.paths))
        paths: dict[int, str] = {}
        for heldout in filter(None, (run.heldout() for row in self.rows for run in row.runs)):
            paths |= zip(heldout.row[heldout.mistakes].tolist(), heldout.mistake_paths, strict=True)
            if heldout.paths is not None:
                paths |= zip(heldout.row.tolist(), heldout.paths.tolist(), strict=True)
        return paths

    @cached_property
    def subgroups(self) -> dict[str, dict[str, np.ndarray]]:
        """By column and then by name, the rows of the held-out images."""
        if self.options.fingerprint != self.record.data.fingerprint:
            return {}
        rows = np.unique(np.concatenate([rows for rows, _ in self.best.together.values()]))
        return {
            column: {k: rows[at] for k, at in subgroups_of([values[r] for r in rows]).items()}
            for column, values in self.options.columns.items()
        }

    def counted(self, metric: Metric | None = None) -> list[str]:
        """The domains that a mean is over. A constant answer is perfect at a site of one class."""
        mixed = [domain for domain in self.domains if domain not in self.one_class_domains]
        return mixed if mixed and (metric or self.metric).needs_two_classes else self.domains

    def score(self, row: Row, metric: Metric | None = None) -> Interval | None:
        """None for a row that lacks a domain."""
        metric = metric or self.metric
        return row.interval(metric.measure, self.counted(metric)) if self.is_complete(row) else None

    def scored(self, row: Row, metric: Metric | None = None) -> list[str]:
        """The counted domains that this row has, or else all that it has."""
        sites = row.sites((metric or self.metric).measure)
        return [domain for domain in self.counted(metric) if domain in sites] or list(sites)

    def mean(self, row: Row, metric: Metric | None = None) -> float:
        sites = row.sites((metric or self.metric).measure)
        return mean_over([sites[domain] for domain in self.scored(row, metric)])

    def constant(self, metric: Metric, domains: Sequence[str]) -> tuple[str, float]:
        """The best answer to give for every image of these domains, and its mean score."""
        code, score = best_constant(metric, np.array([self.counts[domain] for domain in domains]))
        return self.classes[code], score

    def skill(self, row: Row) -> tuple[Metric, Interval, float]:
        """The metric by which to judge whether classes are told apart, and a constant's score."""
        settings = row.runs[0].record.settings
        by_rank = self.metric is AUROC or settings.specificity or settings.sensitivity
        metric = AUROC if by_rank and row.sites(AUROC.measure) else BALANCED_ACCURACY
        domains = self.scored(row, metric)
        score = row.interval(metric.measure, domains)
        assert score is not None
        return metric, score, self.constant(metric, domains)[1]

    def transfers(self, row: Row) -> bool:
        _, score, constant = self.skill(row)
        return score.low > constant and is_of_use(score.mean, constant)

    def is_complete(self, row: Row) -> bool:
        return len(row.cells) == len(self.domains)

    def lacking(self, row: Row) -> dict[str, list[int]]:
        """The seeds that other rows or domains have and this row does not, by domain."""
        gaps = {d: [s for s in self.seeds if s not in row.cells.get(d, {})] for d in self.domains}
        return {domain: seeds for domain, seeds in gaps.items() if seeds}

    @cached_property
    def baseline(self) -> Row:
        """ERM; without it `auto`, or else the first method."""
        return min(
            self.rows,
            key=lambda row: (row.method != "erm", -len(row.cells), row.method != AUTO),
        )

    @cached_property
    def gains(self) -> dict[Row, Gain]:
        gains = {}
        for row in self.rows:
            if (rival := self._rival(row)) is not row:
                sites, luck = row.minus(rival, self.metric.measure, self.counted())
                if sites:
                    here = at_these_sites(sites, luck, comparisons=len(self.rows) - 1)
                    by_domain = [mean_over([site]) for site in sites]
                    gains[row] = Gain(
                        rival, here.within(-1, 1), at_a_new_site(sites, luck), by_domain
                    )
        return gains

    @property
    def winners(self) -> list[Row]:
        """Rows that were run on every domain and gain on them beyond noise, the best first."""
        ahead = [
            row
            for row, gain in self.gains.items()
            if gain.here.low > 0 and len(gain.by_domain) == len(self.counted())
        ]
        return sorted(filter(self.is_complete, ahead), key=self.mean, reverse=True)

    @property
    def losers(self) -> list[Row]:
        return [row for row, gain in self.gains.items() if gain.here.high < 0]

    @cached_property
    def default(self) -> Row:
        """`auto`, unless it trails the baseline."""
        level = (row for row in self.rows if not self.trails(row) and row not in self.losers)
        return next((r for r in level if r.method == AUTO and self.is_complete(r)), self.baseline)

    @cached_property
    def best(self) -> Row:
        """The highest of the winners and the default, unless that hardly beats a constant."""
        best, whole = (
            max([*self.winners, self.default], key=self.mean),
            filter(self.is_complete, self.rows),
        )
        _, score, constant = self.skill(best)
        if is_of_use(score.mean, constant, _LEAST_SKILL / 2):
            return best
        return max(filter(self.transfers, whole), key=self.mean, default=best)

    def trails(self, row: Row) -> bool:
        return row in self.gains and self.gains[row].here.mean <= -LEVEL

    def _rival(self, row: Row) -> Row:
        """The baseline method with this row's settings, so that a gain is the method's own."""
        shared = {key: value for key, value in row.values.items() if "." not in key}
        twins = [
            other
            for other in self.rows
            if other.method == self.baseline.method != row.method and other.values == shared
        ]
        return twins[0] if twins else self.baseline


def is_of_use(score: float, constant: float, least: float = _LEAST_SKILL) -> bool:
    return score > constant and round(score - constant - least * (1 - constant), 9) >= 0


def rankings_of(runs: Sequence[StoredRun], options: ReportOptions) -> list[Ranking]:
    """One table for each data set, preset and backbone among these finished runs."""
    scored = [run for run in runs if run.record.holdout]
    groups = map_reduce(scored, lambda run: (run.record.data.fingerprint, run.record.model))
    rankings = [Ranking(rows, options) for group in groups.values() if (rows := rows_of(group))]
    for ranking in rankings:
        OperatingPoint.of(ranking.classes, options.positive)
        if not all(row.sites(ranking.metric.measure) for row in ranking.rows):
            raise UserError(
                "AUROC needs a held-out domain with two classes, and every class's probability, "
                "which runs of 0.1.0 and very large ones do not keep. Choose another --metric."
            )
    return rankings
