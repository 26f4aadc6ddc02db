"""What only a comparison knows against a model: leaks between sites, and subgroups that fail."""

from collections.abc import Iterator, Mapping

import numpy as np

from unseen.report.scores import Row
from unseen.stats.cautions import FAR_BELOW, Caution, leaks, stated
from unseen.stats.intervals import Interval
from unseen.support.tables import percent

_FEWEST_GROUPS = 5
"""A subgroup of fewer patients is not named in a verdict, which other organisations may read."""


def leaks_of(row: Row) -> Iterator[Caution]:
    cells = [row.first(domain) for domain in row.cells]
    rows = np.concatenate([cell.rows for cell in cells])
    copied = np.isin(rows, [cell.rows[at] for cell in cells for at in cell.originals()])
    shared = ((cell.rows, cell.stored("shares_group")) for cell in cells)
    grouped = np.isin(rows, [row for own, at in shared if at is not None for row in own[at]])
    if grouped.any() and (extras := row.extras()):  # The benchmark means it, and has another test.
        name, accuracy = next(iter(extras.items()))
        yield Caution(
            "The test sites show the same originals as the training sites. "
            f"On {name}, accuracy is {percent(accuracy)}%."
        )
        grouped[:] = False
    found = list(leaks(len(rows), int(copied.sum()), int(grouped.sum())))
    yield from found
    if any(caution.is_fatal for caution in found):
        others = row.scores_on(rows[~copied & ~grouped])
        if clean := others.pooled(row.scores.chief.where_telling):
            yield Caution(f"On the other test images, {row.scores.chief.words} is {stated(clean)}.")


def weak_subgroup(row: Row, column: str, parts: Mapping[str, np.ndarray]) -> Iterator[Caution]:
    measure, found = row.scores.chief.where_telling, dict[str, Interval]()
    for name, rows in parts.items():
        scores = row.scores_on(rows)
        if score := scores.pooled(measure):
            groups = next(iter(scores.together.values())).groups
            found |= {name: score} if len(np.unique(groups)) >= _FEWEST_GROUPS else {}
    if len(found) < 2 or (overall := row.scores.pooled(measure)) is None:
        return
    name = min(found, key=lambda name: found[name].mean)
    yield Caution(f"The weakest subgroup by {column} is {name}: {stated(found[name])}.")
    for name, score in sorted(found.items(), key=lambda item: item[1].high)[:1]:
        if score.high < overall.mean and score.mean < overall.mean - FAR_BELOW:
            yield Caution(exception=f"it has only {percent(score.mean)}% where {column} is {name}")
