"""Held-out images that deserve a look: likely label errors, and copies of training images."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from unseen.report.scores import Row
from unseen.stats.metrics import Answers

MISLABELLED, COPY = "likely label error", "copy at another site"
MOST_SHOWN = 12
_RELIABLE = 0.7
"""The share of the way from guessing to a perfect score that both classes must reach."""
_FEWEST_RIGHT = 5


@dataclass(frozen=True)
class Suspect:
    finding: str
    row: int
    domain: str
    label: str
    other: str
    """The likelier label, or the path of the copy."""


def suspects_of(row: Row, paths: Mapping[int, str]) -> list[Suspect]:
    copies = [suspect for domain in row.cells for suspect in _copies(row, domain, paths)]
    return mislabelled(row) + copies


def mislabelled(row: Row) -> list[Suspect]:
    if not row.target.has_classes:
        return []
    return [suspect for domain in row.cells for suspect in _mislabelled(row, domain)]


def likely_mislabelled(answers: Answers, confidence: np.ndarray) -> np.ndarray:
    """Mistakes at one site that are surer than most right answers, between two reliable classes.

    Under a looser rule most of them are the model's own: see benchmarks/suspects.py.
    """
    correct, found = answers.correct, np.zeros(len(answers), bool)
    guessing = 1 / len(np.unique(answers.labels))
    reliable = guessing + _RELIABLE * (1 - guessing)
    recalls = np.bincount(answers.labels, correct) / np.bincount(answers.labels).clip(1)
    for code in np.unique(answers.predicted[~correct]):
        called = answers.predicted == code
        if correct[called].mean() >= reliable and correct[called].sum() >= _FEWEST_RIGHT:
            found |= called & ~correct & (confidence > np.median(confidence[called & correct]))
    return found & (recalls[answers.labels] >= reliable)


def _mislabelled(row: Row, domain: str) -> Iterator[Suspect]:
    """Those on which every seed agrees."""
    first = row.first(domain)
    cells = [cell for cell in row.cells[domain].values() if cell.pairs_with(first)]
    labels, answer = first.answers.labels, first.answers.predicted
    agreed = np.all([cell.answers.predicted == answer for cell in cells], axis=0)
    confidence = np.mean([cell.confidence for cell in cells], axis=0)
    for at in np.flatnonzero(agreed & likely_mislabelled(first.answers, confidence)):
        names = row.classes[labels[at]], row.classes[answer[at]]
        yield Suspect(MISLABELLED, int(first.rows[at]), domain, *names)


def _copies(row: Row, domain: str, paths: Mapping[int, str]) -> Iterator[Suspect]:
    cell = row.first(domain)
    for at, original in cell.originals().items():
        other = original if isinstance(original, str) else paths.get(original, f"image {original}")
        label = row.target.caption(row.classes, cell.answers.labels[at])
        yield Suspect(COPY, int(cell.rows[at]), domain, label, other)
