"""One way of training, and its scores on each held-out domain and seed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from unseen.core.registry import AUTO
from unseen.report.intervals import Sample
from unseen.runs.record import DomainScore
from unseen.runs.stored import StoredRun


@dataclass(frozen=True, eq=False)
class Exam:
    """The images on which one domain was scored. Runs that were scored alike share one."""

    labels: np.ndarray
    groups: np.ndarray

    def weights(self, balanced: bool) -> np.ndarray:
        classes = self.labels if balanced else np.zeros_like(self.labels)
        _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
        return 1 / (counts[codes] * len(counts))


@dataclass(frozen=True)
class Cell:
    """One run on one held-out domain."""

    run: StoredRun
    score: DomainScore
    exam: Exam
    correct: np.ndarray

    def pairs_with(self, other: "Cell") -> bool:
        return other.exam is self.exam and other.run.record.holdout == self.run.record.holdout


@dataclass(eq=False)
class Row:
    method: str
    label: str
    """The method, with the settings that tell it from the table's other rows."""
    values: dict[str, Any]
    """Its value of everything that the user set for any run of the table."""
    cells: dict[str, dict[int, Cell]] = field(default_factory=dict)
    """By held-out domain and seed."""

    @property
    def runs(self) -> list[StoredRun]:
        cells = (cell for seeds in self.cells.values() for cell in seeds.values())
        return list(dict.fromkeys(cell.run for cell in cells))

    def scores(self, balanced: bool = False) -> dict[str, float]:
        """Each domain's mean over seeds."""
        name = "balanced_accuracy" if balanced else "accuracy"
        return {
            domain: fmean(getattr(cell.score, name) for cell in seeds.values())
            for domain, seeds in self.cells.items()
        }

    def mean(self, balanced: bool = False) -> float:
        return fmean(self.scores(balanced).values())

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

    def samples(self, balanced: bool, minus: "Row | None" = None) -> list[Sample]:
        """Scores by domain, or differences from the runs of `minus` with that split and seed."""
        samples = []
        for domain, seeds in self.cells.items():
            rivals = minus.cells.get(domain, {}) if minus else {}
            outcomes = {
                seed: (cell.exam, cell.correct - (rivals[seed].correct if minus else 0))
                for seed, cell in seeds.items()
                if not minus or (seed in rivals and cell.pairs_with(rivals[seed]))
            }
            if outcomes:
                samples.append(_sample(outcomes, balanced))
        return samples


def rows_of(runs: Sequence[StoredRun]) -> list[Row]:
    """Sort finished runs on one data set, each of which held a domain out, into rows. ERM first."""
    keys = {key for run in runs for key in run.record.given} - {"trial"}
    rows: dict[str, Row] = {}
    exams: dict[bytes, Exam] = {}
    for run in sorted(runs, key=_place):
        record = run.record
        values = {key: value for key, value in sorted(record.identity().items()) if key in keys}
        row = rows.setdefault(f"{record.name} {values}", Row(record.method, record.method, values))
        for domain, cell in _cells(run, exams).items():
            row.cells.setdefault(domain, {}).setdefault(record.seed, cell)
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

    given = row.runs[0].record.given
    telling = {key: value for key, value in given.items() if tells_apart(key)}
    return f"{row.method} ({described(telling)})" if telling else row.method


def _cells(run: StoredRun, exams: dict[bytes, Exam]) -> dict[str, Cell]:
    heldout, cells = run.heldout(), {}
    assert heldout is not None
    for domain, score in run.outcome.domains.items():
        rows = np.flatnonzero(heldout.domains[heldout.domain] == domain)
        exam = Exam(heldout.label[rows], heldout.group[rows])
        exam = exams.setdefault(heldout.row[rows].astype(np.int64).tobytes(), exam)
        correct = exam.labels == heldout.predicted[rows]
        cells[domain] = Cell(run, score, exam, correct.astype(np.int8))
    return cells


def _sample(outcomes: dict[int, tuple[Exam, np.ndarray]], balanced: bool) -> Sample:
    # The protocol's splits score other images under each seed. An image's group number is the
    # same in all of them, so laying them end to end keeps its repeats together.
    exams = list(dict.fromkeys(exam for exam, _ in outcomes.values()))
    weights = {exam: exam.weights(balanced) for exam in exams}
    alike = {exam: [row for other, row in outcomes.values() if other is exam] for exam in exams}
    return Sample(
        {seed: float(weights[exam] @ values) for seed, (exam, values) in outcomes.items()},
        np.concatenate([np.mean(alike[exam], axis=0) for exam in exams]),
        np.concatenate([weights[exam] * len(alike[exam]) / len(outcomes) for exam in exams]),
        np.concatenate([exam.groups for exam in exams]),
    )
