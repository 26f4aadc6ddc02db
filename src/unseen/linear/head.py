"""A linear head on frozen features: what it is, what it learns from, and how it is solved."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.learners.learner import Family, Learner, Need
from unseen.learners.task import Task
from unseen.linear.layers import Linear
from unseen.linear.moments import Piece, equal_cells
from unseen.support.errors import Unsuitable

_ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Anchors:
    """Where a backbone that reads text puts the classes' names."""

    columns: slice
    directions: np.ndarray
    """A unit row for each class."""


@dataclass(frozen=True)
class Copies:
    """Strongly augmented copies of source images."""

    originals: np.ndarray
    """The data set's row from which each was made."""
    features: np.ndarray
    share: float
    """Their share of the total weight."""


@dataclass(frozen=True)
class FrozenSources:
    """The source images that a head is fitted on: all the data that it can reach."""

    rows: np.ndarray
    """Their sorted rows in the data set."""
    labels: np.ndarray
    """From 0, with no class missing."""
    domains: np.ndarray
    features: Callable[[np.ndarray], np.ndarray]
    """Gives the features of rows of the data set."""
    parts: Sequence[slice]
    """The columns of each pooling of each backbone."""
    anchors: Sequence[Anchors] = ()
    copies: Copies | None = None
    values: np.ndarray | None = None
    """For regression, a column for each output, NaN where unknown. `labels` are then strata."""
    own: Sequence[slice] = ()
    """The parts that are the backbones' own outputs, where several also give summaries."""
    folds: np.ndarray | None = None
    """Each image's fold in cross-validation."""

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1

    def only(self, chosen: np.ndarray) -> tuple["FrozenSources", np.ndarray]:
        """Some images and their copies, and the outputs that remain. Classes are renumbered."""
        present, labels = np.unique(self.labels[chosen], return_inverse=True)
        rows, copies = self.rows[chosen], self.copies
        if copies:
            kept = np.isin(copies.originals, rows)
            copies = Copies(copies.originals[kept], copies.features[kept], copies.share)
        values, folds = (None if a is None else a[chosen] for a in (self.values, self.folds))
        present = present if values is None else np.arange(values.shape[1])
        anchors = [replace(each, directions=each.directions[present]) for each in self.anchors]
        some = replace(self, rows=rows, labels=labels, domains=self.domains[chosen])
        return replace(some, anchors=anchors, copies=copies, values=values, folds=folds), present

    def pieces(self, with_copies: bool = True) -> Iterator[Piece]:
        """Weighted so that all classes count equally, and so do the domains within a class."""
        copies = self.copies if with_copies and self.copies and len(self.copies.originals) else None
        weights = equal_cells(self.labels, self.domains) * (1 - copies.share if copies else 1)
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            piece = slice(start, start + _ROWS_AT_ONCE)
            yield self.features(self.rows[piece]), self.labels[piece], weights[piece]
        if copies:
            at = self.rows.searchsorted(copies.originals)
            weights = copies.share * equal_cells(self.labels[at], self.domains[at])
            yield copies.features, self.labels[at], weights


class Head(Learner):
    """A learner that is solved in closed form. Options go in a nested dataclass, `Options`."""

    is_head = True
    family = Family.HEAD
    needs = frozenset({Need.FEATURES})

    def check(self, task: Task) -> None:
        if task.settings.width:
            raise Unsuitable(
                f"{self.name} takes the frozen features as they are. Use --set width=0."
            )

    @property
    def reads_names(self) -> bool:
        """Whether it needs `FrozenSources.anchors`."""
        return False

    def fit(self, sources: FrozenSources) -> Linear:
        """As it is stored."""
        if sources.values is None:
            return self.solve(sources).in_float32()
        return self.regress(sources).in_float32(has_classes=False)

    def regress(self, sources: FrozenSources) -> Linear:
        """For a head that has `any_target`: an output for each column of `sources.values`."""
        raise NotImplementedError

    def solve(self, sources: FrozenSources) -> Linear:
        raise NotImplementedError
