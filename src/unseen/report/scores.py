"""One way of training, and its scores on each held-out domain and seed."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unseen.core.registry import AUTO
from unseen.core.settings import MACHINE_SETTINGS
from unseen.report.intervals import Sample
from unseen.runs.record import DomainScore
from unseen.runs.stored import StoredRun


@dataclass(frozen=True, eq=False)
class Exam:
    """The images on which one domain was scored. Runs that were scored alike share one."""

    labels: np.ndarray
    groups: np.ndarray

    def weights(self, balanced: bool) -> np.ndarray:
        if not balanced:
            return np.full(len(self.labels), 1 / len(self.labels))
        _, codes, counts = np.unique(self.labels, return_inverse=True, return_counts=True)
        return 1 / (counts[codes] * len(counts))


@dataclass(frozen=True)
class Cell:
    """One run on one held-out domain."""

    run: StoredRun
    score: DomainScore
    exam: Exam
    packed: np.ndarray

    def correct(self) -> np.ndarray:
        return np.unpackbits(self.packed, count=len(self.exam.labels)).astype(np.int8)

    def pairs_with(self, other: "Cell | None") -> bool:
        return (
            other is not None
            and other.exam is self.exam
            and set(other.run.config["holdout"]) == set(self.run.config["holdout"])
        )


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
        return {
            domain: mean_of(
                cell.score.balanced_accuracy if balanced else cell.score.accuracy
                for cell in seeds.values()
            )
            for domain, seeds in self.cells.items()
        }

    def mean(self, balanced: bool = False) -> float:
        return mean_of(self.scores(balanced).values())

    def extras(self) -> dict[str, float]:
        """The mean over domains on each further test set that every run was scored on."""
        by_domain = [[c.score.extra for c in seeds.values()] for seeds in self.cells.values()]
        names = set.intersection(*(set(extra) for seeds in by_domain for extra in seeds))
        return {
            name: mean_of(mean_of(extra[name] for extra in seeds) for seeds in by_domain)
            for name in sorted(names - {"out"})  # that split is for the oracle alone
        }

    def source_accuracy(self) -> float | None:
        known = [s for run in self.runs if (s := run.result["source_accuracy"]) is not None]
        return mean_of(known) if known else None

    def samples(self, balanced: bool, minus: "Row | None" = None) -> list[Sample]:
        """Scores by domain, or differences from the runs of `minus` with that split and seed."""
        samples = []
        for domain, seeds in self.cells.items():
            rivals = minus.cells.get(domain, {}) if minus else {}
            outcomes = {
                seed: (cell.exam, cell.correct() - (rivals[seed].correct() if minus else 0))
                for seed, cell in seeds.items()
                if not minus or cell.pairs_with(rivals.get(seed))
            }
            if outcomes:
                samples.append(_sample(outcomes, balanced))
        return samples


def mean_of(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))


def rows_of(runs: Sequence[StoredRun]) -> list[Row]:
    """Sort finished runs on one data set into rows, ERM first."""
    keys = sorted({key for run in runs for key in chosen_values(run)} - {"trial"})
    rows: dict[str, Row] = {}
    exams: dict[bytes, Exam] = {}
    for run in sorted(runs, key=_place):
        method = run.config["method"]
        values = {key: value for key in keys if (value := _value(run, key)) is not _ABSENT}
        identity = repr((sorted(method.split("+")), values))
        row = rows.setdefault(identity, Row(method, method, values))
        for domain, cell in _cells(run, exams).items():
            row.cells.setdefault(domain, {}).setdefault(run.config["seed"], cell)
    filled = [row for row in rows.values() if row.cells]
    for row in filled:
        row.label = _label(row, filled)
    return sorted(filled, key=lambda row: (row.method != "erm", row.method == AUTO, row.label))


def chosen_values(run: StoredRun) -> dict[str, Any]:
    """What the user set that bears on this run's result."""
    return {
        key: value
        for key, value in run.config["overrides"].items()
        if key not in MACHINE_SETTINGS and _value(run, key) is not _ABSENT
    }


def described(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in sorted(values.items())
    )


_ABSENT = object()


def _place(run: StoredRun) -> tuple[int, int, list[str]]:
    """Where a domain was held out both alone and in a group, the run with more sources counts."""
    return len(run.config["holdout"]), run.config["seed"], run.config["holdout"]


def _value(run: StoredRun, key: str) -> Any:
    config = run.config
    if config["method"] == AUTO:  # its resolved settings differ from fold to fold
        return config["overrides"].get(key, _ABSENT)
    method, _, name = key.rpartition(".")
    return (config["options"].get(method, {}) if method else config["settings"]).get(name, _ABSENT)


def _label(row: Row, rows: Sequence[Row]) -> str:
    given = chosen_values(row.runs[0])
    telling = {
        key: value
        for key, value in row.values.items()
        if key in given
        and any(
            other.values.get(key, _ABSENT if other.method == row.method else value) != value
            for other in rows
        )
    }
    return f"{row.method} ({described(telling)})" if telling else row.method


def _cells(run: StoredRun, exams: dict[bytes, Exam]) -> dict[str, Cell]:
    heldout = run.heldout()
    if heldout is None:
        return {}
    cells = {}
    for code, domain in enumerate(heldout.domains.tolist()):
        rows = np.flatnonzero(heldout.domain == code)
        if len(rows) and domain in run.outcome.domains:
            rows = rows[np.argsort(heldout.row[rows])]
            key = hashlib.sha256(heldout.row[rows].astype(np.int64).tobytes()).digest()
            exam = exams.setdefault(key, Exam(heldout.label[rows], heldout.group[rows]))
            correct = np.packbits(heldout.label[rows] == heldout.predicted[rows])
            cells[domain] = Cell(run, run.outcome.domains[domain], exam, correct)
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
