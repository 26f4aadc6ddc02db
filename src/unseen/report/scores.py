"""One way of training, and its scores on each held-out domain and seed."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from unseen.learners.registry import AUTO
from unseen.runs.record import DomainScore
from unseen.runs.stored import Heldout, StoredRun
from unseen.stats.estimates import Estimate
from unseen.stats.intervals import ASSUMED_LUCK, Interval, Site, at_these_sites
from unseen.stats.metrics import Answers, Measure, recall, units_of

_LUCK_OF_A_HEAD = 0.01
"""A closed-form head depends on the seed only through its split."""


@dataclass(frozen=True)
class Cell:
    """One run on one held-out domain."""

    run: StoredRun
    score: DomainScore
    rows: np.ndarray
    """The images' positions in the data set."""
    answers: Answers
    confidence: np.ndarray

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
    _measured: dict[Measure, dict[str, Site]] = field(default_factory=dict)

    @property
    def runs(self) -> list[StoredRun]:
        cells = (cell for seeds in self.cells.values() for cell in seeds.values())
        return list(dict.fromkeys(cell.run for cell in cells))

    def first(self, domain: str) -> Cell:
        return next(iter(self.cells[domain].values()))

    def sites(self, measure: Measure) -> dict[str, Site]:
        """The domains on which `measure` is defined."""
        if measure not in self._measured:
            found = {
                domain: _whole({seed: measure(cell.answers) for seed, cell in seeds.items()})
                for domain, seeds in self.cells.items()
            }
            self._measured[measure] = {domain: site for domain, site in found.items() if site}
        return self._measured[measure]

    def scores(self, measure: Measure) -> dict[str, float]:
        """Each domain's mean over seeds."""
        return {domain: mean_over([site]) for domain, site in self.sites(measure).items()}

    def interval(self, measure: Measure, domains: Collection[str]) -> Interval | None:
        """The mean over these domains, unless it is unknown on one of them."""
        sites = self.sites(measure)
        if not domains or any(domain not in sites for domain in domains):
            return None
        return self._interval([sites[domain] for domain in domains])

    @cached_property
    def together(self) -> dict[int, tuple[np.ndarray, Answers]]:
        """By seed, the rows and answers of all held-out images."""
        seeds = sorted(set.intersection(*map(set, self.cells.values())))
        by_seed = {seed: [cells[seed] for cells in self.cells.values()] for seed in seeds}
        return {
            seed: (
                np.concatenate([c.rows for c in cells]),
                Answers.joined([c.answers for c in cells]),
            )
            for seed, cells in (by_seed or {0: list(map(self.first, self.cells))}).items()
        }

    def pooled(self, measure: Measure, only: np.ndarray | None = None) -> Interval | None:
        """Over all held-out images together, or those whose rows are in `only`."""
        found = {}
        for seed, (rows, answers) in self.together.items():
            chosen = answers if only is None else answers[np.isin(rows, only)]
            found[seed] = measure(chosen) if len(chosen) else None
        return self._interval([site]) if (site := _whole(found)) else None

    @cached_property
    def recalls(self) -> dict[int, Interval]:
        """Over all held-out images together, the weakest class first."""
        found = {code: self.pooled(of_class(recall, code)) for code in range(len(self.classes))}
        known = {code: interval for code, interval in found.items() if interval}
        return dict(sorted(known.items(), key=lambda item: item[1].mean))

    def luck(self, sites: Sequence[Site]) -> float:
        """How much of its score may come from a seed. A model that hardly errs has little room."""
        is_head = all(run.record.closed_form for run in self.runs)
        return min(_LUCK_OF_A_HEAD if is_head else ASSUMED_LUCK, (1 - mean_over(sites)) / 3)

    def minus(
        self, other: "Row", measure: Measure, domains: Collection[str]
    ) -> tuple[list[Site], float]:
        """Differences from the runs of `other` with the same split and seed, and their luck."""
        ours, theirs = self.sites(measure), other.sites(measure)
        shared = [domain for domain in domains if domain in ours and domain in theirs]
        differences: list[Site] = []
        for domain in shared:
            cells, rivals = self.cells[domain], other.cells[domain]
            if seeds := [s for s in cells if s in rivals and cells[s].pairs_with(rivals[s])]:
                differences.append({s: ours[domain][s] - theirs[domain][s] for s in seeds})
        if not differences:
            return [], 0
        lucks = (row.luck([row.sites(measure)[d] for d in shared]) for row in (self, other))
        return differences, math.hypot(*lucks)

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

    def _interval(self, sites: Sequence[Site]) -> Interval:
        return at_these_sites(sites, self.luck(sites)).within(0, 1)


def mean_over(sites: Sequence[Site]) -> float:
    return round(fmean(fmean(each.value for each in site.values()) for site in sites), 9)


def of_class(measure: Callable[[Answers, int], Estimate | None], code: int) -> Measure:
    return lambda answers: measure(answers, code)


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
    rows, predicted, confidence = heldout.row[at], heldout.predicted[at], heldout.confidence[at]
    probabilities = None if heldout.probabilities is None else heldout.probabilities[at]
    if probabilities is None and len(heldout.classes) == 2:  # the confidence says it all
        second = np.where(predicted == 1, confidence, 1 - confidence)
        probabilities = np.stack([1 - second, second], axis=1)
    answers = Answers(
        heldout.label[at], predicted, units_of(heldout.group[at], rows), probabilities
    )
    return Cell(run, run.outcome.domains[domain], rows, answers, confidence)


def _whole(by_seed: Mapping[int, Estimate | None]) -> Site | None:
    """Seeds may split a domain differently, and some then leave a measure undefined."""
    return {seed: estimate for seed, estimate in by_seed.items() if estimate} or None
