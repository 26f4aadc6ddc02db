"""One way of training, and its scores on each held-out domain and seed."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from unseen.learners.registry import AUTO
from unseen.runs.heldout import Heldout
from unseen.runs.record import DomainScore
from unseen.runs.stored import StoredRun
from unseen.stats.estimates import total
from unseen.stats.intervals import ASSUMED_LUCK, LUCK_OF_A_HEAD, Interval, Site
from unseen.stats.metrics import Answers, Metric, units_of
from unseen.stats.site_scores import SiteScores, mean_over
from unseen.support.tables import EMPTY, with_interval
from unseen.targets import TARGETS, Target


@dataclass(frozen=True)
class Cell:
    """One run on one held-out domain."""

    run: StoredRun
    score: DomainScore
    heldout: Heldout
    at: np.ndarray
    """The images' positions in `heldout`."""
    rows: np.ndarray
    """The images' positions in the data set."""
    answers: Answers
    confidence: np.ndarray

    def stored(self, name: str) -> Any:
        """These images' part of an array of the run's `Heldout`, if it has that."""
        values = getattr(self.heldout, name)
        return None if values is None else values[self.at]

    def originals(self) -> dict[int, int | str]:
        """By position, the source image that each copy shows: its row, or in old runs its path."""
        for name, none in (("copy_row", -1), ("copy_of", "")):
            if (found := self.stored(name)) is not None:
                return {at: found[at].item() for at in np.flatnonzero(found != none).tolist()}
        return {}

    def pairs_with(self, other: "Cell") -> bool:
        same_fold = other.run.record.holdout == self.run.record.holdout
        return same_fold and np.array_equal(other.rows, self.rows)


@dataclass(eq=False)
class Row:
    method: str
    label: str
    """The method, with the settings that tell it from the table's other rows."""
    values: dict[str, Any]
    """Its value of everything that the user set for any run of the table."""
    classes: list[str]
    cells: dict[str, dict[int, Cell]] = field(default_factory=dict)
    """By held-out domain and seed."""

    @property
    def runs(self) -> list[StoredRun]:
        cells = (cell for seeds in self.cells.values() for cell in seeds.values())
        return list(dict.fromkeys(cell.run for cell in cells))

    @property
    def target(self) -> Target:
        return TARGETS[self.runs[0].record.data.target]

    def first(self, domain: str) -> Cell:
        return next(iter(self.cells[domain].values()))

    @cached_property
    def scores(self) -> SiteScores:
        answers = {d: {s: c.answers for s, c in seeds.items()} for d, seeds in self.cells.items()}
        is_head = all(run.record.closed_form for run in self.runs)
        luck = LUCK_OF_A_HEAD if is_head else ASSUMED_LUCK
        return SiteScores(answers, self.classes, luck, self.target.metrics[0])

    def scores_on(self, rows: np.ndarray) -> SiteScores:
        """Of only these images of the data set."""
        answers: dict[str, dict[int, Answers]] = {}
        for domain, seeds in self.cells.items():
            for seed, cell in seeds.items():
                if (chosen := np.isin(cell.rows, rows)).any():
                    answers.setdefault(domain, {})[seed] = cell.answers[chosen]
        return SiteScores(answers, self.classes, self.scores.most_luck, self.scores.chief)

    def minus(
        self, other: "Row", metric: Metric, domains: Collection[str]
    ) -> tuple[list[Site], float]:
        """Gains over the runs of `other` with the same split and seed, and their luck.

        A fall in an error is given as a share of the other's error.
        """
        ours, theirs = self.scores.sites(metric.measure), other.scores.sites(metric.measure)
        shared = [domain for domain in domains if domain in ours and domain in theirs]
        differences: list[Site] = []
        for domain in shared:
            cells, rivals = self.cells[domain], other.cells[domain]
            if seeds := [s for s in cells if s in rivals and cells[s].pairs_with(rivals[s])]:
                differences.append({s: ours[domain][s] - theirs[domain][s] for s in seeds})
        if not differences:
            return [], 0
        our_luck = self.scores.luck([ours[domain] for domain in shared])
        their_luck = other.scores.luck([theirs[domain] for domain in shared])
        if not metric.is_error:
            return differences, math.hypot(our_luck, their_luck)
        unit = mean_over([theirs[domain] for domain in shared]) or 1
        falls = [{seed: total([-each], 1 / unit) for seed, each in d.items()} for d in differences]
        return list(falls), math.hypot(our_luck, their_luck) / unit

    def extras(self) -> dict[str, float]:
        """The mean over domains on each further test set that every run was scored on."""
        by_domain = [[c.score.extra for c in seeds.values()] for seeds in self.cells.values()]
        names = set.intersection(*(set(extra) for seeds in by_domain for extra in seeds))
        return {
            name: fmean(fmean(extra[name] for extra in seeds) for seeds in by_domain)
            for name in sorted(names - {"out"})  # that split is for the oracle alone
        }

    def source_accuracy(self) -> float | None:
        known = [s for run in self.runs if (s := run.outcome.source_accuracy) is not None]
        return fmean(known) if known else None


def rows_of(runs: Sequence[StoredRun]) -> list[Row]:
    """Sort finished runs on one data set, each of which held a domain out, into rows. ERM first."""
    keys = {key for run in runs for key in run.record.given} - {"trial"}
    rows: dict[str, Row] = {}
    for run in sorted(runs, key=_place):
        record, heldout = run.record, run.heldout()
        assert heldout is not None
        values = {key: value for key, value in sorted(record.identity().items()) if key in keys}
        empty = Row(record.method, record.method, values, heldout.classes.tolist())
        row = rows.setdefault(f"{record.name} {values}", empty)
        for domain in run.outcome.domains:
            row.cells.setdefault(domain, {}).setdefault(record.seed, _cell(run, heldout, domain))
    filled = [row for row in rows.values() if row.cells]
    for row in filled:
        row.label = _label(row, filled)
    return sorted(filled, key=lambda row: (row.method != "erm", row.method == AUTO, row.label))


def shown(interval: Interval | None, metric: Metric | None = None) -> str:
    return (metric.shown if metric else with_interval)(*astuple(interval)) if interval else EMPTY


def described(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in sorted(values.items())
    )


def _place(run: StoredRun) -> tuple[int, int, tuple[str, ...]]:
    """Where a domain was held out both alone and in a group, the run with more sources counts."""
    return len(run.record.holdout), run.record.seed, run.record.holdout


def _label(row: Row, rows: Sequence[Row]) -> str:
    def tells_apart(key: str) -> bool:
        others = [other for other in rows if key in other.values or other.method == row.method]
        return any(other.values.get(key) != row.values.get(key) for other in others)

    record = row.runs[0].record
    name, named = (
        (record.variant.text, record.variant.values) if record.variant else (row.method, {})
    )
    telling = {k: v for k, v in record.given.items() if k not in named and tells_apart(k)}
    return f"{name} ({described(telling)})" if telling else name


def _cell(run: StoredRun, heldout: Heldout, domain: str) -> Cell:
    at = np.flatnonzero(heldout.domains[heldout.domain] == domain)
    rows, confidence = heldout.row[at], heldout.confidence[at]
    answers = replace(heldout.answers[at], groups=units_of(heldout.group[at], rows))
    return Cell(run, run.outcome.domains[domain], heldout, at, rows, answers, confidence)
