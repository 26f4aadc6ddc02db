"""Held-out images that deserve a look: likely label errors, and copies of training images."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.report.scores import Cell, Row

MISLABELLED, COPY = "likely label error", "copy at another site"
_RELIABLE = 0.75


@dataclass(frozen=True)
class Suspect:
    finding: str
    row: int
    domain: str
    label: str
    other: str
    """The likelier label, or the path of the copy."""


def suspects_of(row: Row) -> list[Suspect]:
    """The label errors come first, and of them the surest."""
    ranked = sorted(
        (found for domain in row.cells for found in _mislabelled(row, domain)),
        key=lambda found: -found[0],
    )
    return [suspect for _, suspect in ranked] + [s for d in row.cells for s in _copies(row, d)]


def _mislabelled(row: Row, domain: str) -> Iterator[tuple[float, Suspect]]:
    """Images to which every seed gives the same other class, as surely as its right answers.

    Where a site confuses two classes often, the model is the likelier culprit.
    """
    first = row.first(domain)
    cells: list[Cell] = [cell for cell in row.cells[domain].values() if cell.pairs_with(first)]
    labels, answer, correct = first.answers.labels, first.answers.predicted, first.answers.correct
    agreed = np.all([cell.answers.predicted == answer for cell in cells], axis=0)
    confidence = np.mean([cell.confidence for cell in cells], axis=0)
    for code in np.unique(answer[correct]):
        called = answer == code
        if correct[called].mean() < _RELIABLE:
            continue
        sure = max(np.quantile(confidence[called & correct], 0.25), _RELIABLE)
        for at in np.flatnonzero(called & ~correct & agreed & (confidence >= sure)):
            if correct[labels == labels[at]].mean() >= _RELIABLE:
                names = row.classes[labels[at]], row.classes[code]
                yield confidence[at], Suspect(MISLABELLED, int(first.rows[at]), domain, *names)


def _copies(row: Row, domain: str) -> Iterator[Suspect]:
    heldout = row.first(domain).run.heldout()
    if heldout and heldout.copy_of is not None:
        here = heldout.domains[heldout.domain] == domain
        for at in np.flatnonzero(here & (heldout.copy_of != "")):
            label = row.classes[heldout.label[at]]
            yield Suspect(COPY, int(heldout.row[at]), domain, label, str(heldout.copy_of[at]))
