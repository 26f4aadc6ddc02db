"""Rows of a data set, with their labels and domains numbered as one model numbers them."""

import numpy as np

from unseen.data.dataset import Dataset, recode
from unseen.learners.task import Task
from unseen.targets import TARGETS


class Labelled:
    def __init__(self, data: Dataset, task: Task, rows: np.ndarray) -> None:
        self.rows = rows
        self.target = target = TARGETS[task.target]
        self.truth = target.truth(data, task.classes, rows)
        self.values = target.values(self.truth, task.scale)
        """For labels and numbers, what the logits are to follow."""
        self.labels = self.truth if task.has_classes else data.strata(rows)
        """Classes, or else strata by which to sample."""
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
