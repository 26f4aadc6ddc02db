"""Rows of a data set, with their labels and domains numbered as one model numbers them."""

from collections.abc import Sequence

import numpy as np

from unseen.data.dataset import Column, Dataset
from unseen.learners.task import Task


def recode(column: Column, rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """These rows' positions in `names`, or -1 for a value that is not among them."""
    position = {name: index for index, name in enumerate(names)}
    return np.array([position.get(name, -1) for name in column.names])[column.codes[rows]]


class Labelled:
    def __init__(self, data: Dataset, task: Task, rows: np.ndarray) -> None:
        self.rows = rows
        self.labels = recode(data.label, rows, task.classes)
        self.domains = recode(data.domain, rows, task.domains)
        self.factors = {
            name: recode(data.factors[name], rows, values) for name, values in task.factors.items()
        }

    def __len__(self) -> int:
        return len(self.rows)


def known(data: Dataset, task: Task, rows: np.ndarray) -> Labelled:
    """Those of these rows whose class and domain the task has."""
    every = Labelled(data, task, rows)
    return Labelled(data, task, rows[(every.labels >= 0) & (every.domains >= 0)])


def balanced_sample(examples: Labelled, most: int) -> np.ndarray:
    """At most `most` sorted positions. Each class of each domain gives an image in turn."""
    usable = np.flatnonzero((examples.labels >= 0) & (examples.domains >= 0))
    shuffled = np.random.default_rng(0).permutation(usable)
    cells = examples.labels[shuffled] * (examples.domains.max(initial=0) + 1)
    cells += examples.domains[shuffled]
    order = np.argsort(cells, kind="stable")
    turns = np.arange(len(order)) - cells[order].searchsorted(cells[order])
    return np.sort(shuffled[order[np.lexsort((order, turns))[:most]]])
