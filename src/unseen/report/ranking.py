"""Methods that can be compared: the same data, preset and backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from more_itertools import map_reduce

from unseen.learners.registry import AUTO
from unseen.linear.operating_point import OperatingPoint
from unseen.presets import preset_named
from unseen.report.cautions import leaks_of, weak_subgroup
from unseen.report.options import ReportOptions
from unseen.report.scores import Row, rows_of
from unseen.runs.record import RunRecord
from unseen.runs.stored import StoredRun
from unseen.stats.intervals import Interval, at_a_new_site, at_these_sites
from unseen.stats.metrics import (
    Answers,
    Metric,
)
from unseen.stats.site_scores import mean_over
from unseen.stats.subgroups import subgroups_of
from unseen.stats.verdict import DOES_NOT_WORK, Verdict
from unseen.support.errors import UserError
from unseen.targets import Target

LEVEL = 0.01
"""Methods that differ by less are level."""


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
    _verdicts: dict[Row, Verdict] = field(default_factory=dict)

    @cached_property
    def record(self) -> RunRecord:
        """Any run's, for what they all share."""
        return self.rows[0].runs[0].record

    @property
    def follows_paper(self) -> bool:
        return preset_named(self.record.settings.preset).paper is not None

    @cached_property
    def metric(self) -> Metric:
        return self.target.metric_named(self.options.metric) if self.options.metric else self.usual

    @property
    def usual(self) -> Metric:
        return self.target.on_sources if self.follows_paper else self.target.metrics[0]

    @property
    def target(self) -> Target:
        return self.rows[0].target

    @property
    def counted_noun(self) -> str:
        """What the tables count."""
        per = (self.record.data.origin or {}).get("per") or "unit"
        return f"Count of {per}" if self.record.data.is_pooled else "Images"

    @property
    def classes(self) -> list[str]:
        return self.rows[0].classes

    @property
    def point(self) -> OperatingPoint:
        """The positive class, if there is one, and any rate that the recommended runs aimed at."""
        return self._point_of(self.best)

    @cached_property
    def domains(self) -> list[str]:
        scored = dict.fromkeys(domain for row in self.rows for domain in row.cells)
        return [d for d in {**self.record.data.counts, **scored} if d in scored]

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({seed for row in self.rows for seeds in row.cells.values() for seed in seeds})

    @cached_property
    def truths(self) -> dict[str, Answers]:
        """By held-out domain, any row's answers, for their labels."""
        answers = {d: each for row in self.rows for d, each in row.scores.first_seed.items()}
        return {domain: answers[domain] for domain in self.domains}

    @cached_property
    def counts(self) -> dict[str, np.ndarray]:
        """By held-out domain, the scored images of each class."""
        return {domain: each.counts(len(self.classes)) for domain, each in self.truths.items()}

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.sum(list(self.counts.values()), axis=0)

    @property
    def folder(self) -> Path:
        """That of the comparison, if a comparison made the runs."""
        return self.rows[0].runs[0].folder.absolute().parent.parent

    @cached_property
    def stored(self) -> ReportOptions:
        """What is known of this table's data. A report may join comparisons on several."""
        if self.options.fingerprint == (fingerprint := self.record.data.fingerprint):
            return self.options
        own = ReportOptions.load([self.folder])
        return own if own.fingerprint == fingerprint else ReportOptions()

    @cached_property
    def paths(self) -> dict[int, str]:
        """By row: as the user's table has them, or else as far as old runs know them."""
        if self.stored.paths:
            return dict(enumerate(self.stored.paths))
        paths: dict[int, str] = {}
        for kept in (row.first(domain).heldout for row in self.rows for domain in row.cells):
            if kept.paths is not None:
                paths |= {
                    int(row): str(p) for row, p in zip(kept.row, kept.paths, strict=True) if p
                }
        return paths

    @cached_property
    def shown_paths(self) -> dict[int, str]:
        return dict(enumerate(self.stored.shown_paths)) or self.paths

    @cached_property
    def subgroups(self) -> dict[str, dict[str, np.ndarray]]:
        """By column and then by name, the rows of the held-out images."""
        cells = [
            cell for row in self.rows for seeds in row.cells.values() for cell in seeds.values()
        ]
        rows = np.unique(np.concatenate([cell.rows for cell in cells]))
        return {
            column: {k: rows[at] for k, at in subgroups_of([values[r] for r in rows]).items()}
            for column, values in self.stored.columns.items()
        }

    def counted(self, metric: Metric | None = None) -> list[str]:
        """The domains that a mean is over. A constant answer is perfect at a site of one class."""
        mixed = [domain for domain, answers in self.truths.items() if not answers.has_one_class]
        return mixed if mixed and (metric or self.metric).needs_two_classes else self.domains

    def score(self, row: Row, metric: Metric | None = None) -> Interval | None:
        """None for a row that lacks a domain."""
        metric = metric or self.metric
        is_complete = self.is_complete(row)
        return row.scores.interval(metric.measure, self.counted(metric)) if is_complete else None

    def mean(self, row: Row, metric: Metric | None = None) -> float:
        sites = row.scores.sites((metric := metric or self.metric).measure)
        return mean_over([sites[domain] for domain in row.scores.counted(metric)])

    def merit(self, row: Row) -> float:
        """`mean`, but so that higher is always better."""
        return -self.mean(row) if self.metric.is_error else self.mean(row)

    def guessing(self, metric: Metric) -> float:
        """The mean score of the best answer that ignores the image."""
        return metric.guessing([self.truths[d] for d in self.counted(metric)], len(self.classes))

    def verdict(self, row: Row) -> Verdict:
        if row not in self._verdicts:
            point, by_site = self._point_of(row), self.record.data.counts.values()
            counts = np.array([[each.get(name, 0) for name in self.classes] for each in by_site])
            more = [*leaks_of(row)]
            for column, parts in self.subgroups.items():
                more += weak_subgroup(row, column, parts)
            self._verdicts[row] = self.target.judge(row.scores, point, more, counts)
        return self._verdicts[row]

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
                sites, luck = row.minus(rival, self.metric, self.counted())
                if sites:
                    here = at_these_sites(sites, luck, comparisons=len(self.rows) - 1)
                    by_domain = [mean_over([site]) for site in sites]
                    gains[row] = Gain(
                        rival,
                        here.within(min(here.mean, -1), max(here.mean, 1)),
                        at_a_new_site(sites, luck),
                        by_domain,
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
        return sorted(filter(self.is_complete, ahead), key=self.merit, reverse=True)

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
        """The highest of the winners and the default, unless that does not work and another does.

        Another metric may recommend another method, but never one with another verdict.
        """
        best = max([*self.winners, self.default], key=self.merit)
        if self.verdict(best).grade == DOES_NOT_WORK:
            sound = [r for r in self.rows if self.is_complete(r) and not self.verdict(r).is_weak]
            best = max(sound, key=self.merit, default=best)
        if not self.options.metric:
            return best
        usual = Ranking(self.rows, self.options.model_copy(update={"metric": None})).best
        return best if self.verdict(best).grade == self.verdict(usual).grade else usual

    def worst_first(self) -> list[str]:
        """The recommended method's sites by the chief metric. Those of one class come last."""
        scores = self.best.scores
        found, counted = scores.by_site(scores.chief.measure), scores.counted()
        return sorted(scores.answers, key=lambda site: (site not in counted, found.get(site, 0)))

    def trails(self, row: Row) -> bool:
        return row in self.gains and self.gains[row].here.mean <= -LEVEL

    def _point_of(self, row: Row) -> OperatingPoint:
        if not self.target.has_classes:
            return OperatingPoint()
        settings = row.runs[0].record.settings
        rates = settings.specificity, settings.sensitivity
        trained = OperatingPoint.of(self.classes, settings.positive, *rates)
        return trained.seen_from(OperatingPoint.of(self.classes, self.options.positive).positive)

    def _rival(self, row: Row) -> Row:
        """The baseline method with this row's settings, so that a gain is the method's own."""
        shared = {key: value for key, value in row.values.items() if "." not in key}
        twins = [
            other
            for other in self.rows
            if other.method == self.baseline.method != row.method and other.values == shared
        ]
        return twins[0] if twins else self.baseline


def rankings_of(runs: Sequence[StoredRun], options: ReportOptions) -> list[Ranking]:
    """One table for each data set, preset and backbone among these finished runs."""
    scored = [run for run in runs if run.record.holdout]
    groups = map_reduce(scored, lambda run: (run.record.data.fingerprint, run.record.model))
    rankings = [Ranking(rows, options) for group in groups.values() if (rows := rows_of(group))]
    for ranking in rankings:
        ranking.target.require_classes(options.positive, None, None)
        OperatingPoint.of(ranking.classes, options.positive)
        if not ranking.rows[0].scores.counted():
            raise UserError(
                "At each held-out site all the images have the same true answer, so no score can "
                "show that the model tells images apart. Check the labels with `unseen inspect`."
            )
        if not all(row.scores.sites(ranking.metric.measure) for row in ranking.rows):
            raise UserError(
                "AUROC needs a held-out domain with two classes, and every class's probability, "
                "which the oldest and the largest runs lack. Choose another --metric."
            )
    return rankings
