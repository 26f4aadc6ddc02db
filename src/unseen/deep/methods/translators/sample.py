"""Drawing from the sources with every class of every domain weighted equally."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Sources

_FEWEST_PER_CELL = 8
_VALUES_PER_READ = 1 << 23


class Cells:
    """The training rows by cell: one class in one domain."""

    def __init__(self, labels: np.ndarray, domains: np.ndarray) -> None:
        self.labels, self.domains = labels.astype(np.int64), domains.astype(np.int64)
        shape = (int(self.domains.max()) + 1, int(self.labels.max()) + 1)
        cell = np.ravel_multi_index((self.domains, self.labels), shape)
        self.counts = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
        self._by_cell = np.argsort(cell, kind="stable")
        self._starts = (self.counts.cumsum() - self.counts.ravel()).reshape(shape)

    def rows_of(self, domain: int, label: int) -> np.ndarray:
        start = self._starts[domain, label]
        return self._by_cell[start : start + self.counts[domain, label]]

    def domains_with(self, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """For each label, one of the domains that have that class, uniformly."""
        has_class = self.counts.T[labels] > 0
        return np.where(has_class, random.random(has_class.shape), -1).argmax(1)

    def balanced_rows(self, size: int, random: np.random.Generator) -> np.ndarray:
        """Rows of uniformly drawn classes, each from any domain that has it."""
        labels = random.choice(np.flatnonzero(self.counts.any(0)), size)
        domains = self.domains_with(labels, random)
        offsets = random.integers(self.counts[domains, labels])
        return self._by_cell[self._starts[domains, labels] + offsets]

    def sample(self, budget: int) -> np.ndarray:
        """About `budget` distinct rows, spread equally over cells, and the same every time.

        Where cells are too many for that, it keeps the classes that the most domains have.
        """
        random = np.random.default_rng(0)
        spread = (self.counts > 0).sum(0)
        room = max(2, budget // (_FEWEST_PER_CELL * len(self.counts)))
        classes = np.argsort(-spread, kind="stable")[:room]
        domains, positions = np.nonzero(self.counts[:, classes])
        each = max(1, budget // len(domains))
        cells = map(self.rows_of, domains.tolist(), classes[positions].tolist())
        picks = [random.choice(rows, min(each, len(rows)), replace=False) for rows in cells]
        return np.sort(np.concatenate(picks))


@dataclass(frozen=True)
class CellMeans:
    """The mean of some statistic in each cell, for the classes that two or more domains share."""

    means: Tensor
    """Domains × classes × the statistic's size; zero where a cell is empty."""
    counts: Tensor
    """Domains × classes."""

    @classmethod
    def measure(
        cls, sources: Sources, domains: int, statistic: Callable[[Tensor], Tensor], budget: int
    ) -> "CellMeans":
        rows = Cells(sources.labels, sources.domains).sample(budget)
        values = read(sources, rows, statistic).flatten(1)
        classes, labels = np.unique(sources.labels[rows], return_inverse=True)
        cell = torch.from_numpy(sources.domains[rows].astype(np.int64) * len(classes) + labels)
        shape = (domains, len(classes))
        counts = torch.bincount(cell, minlength=domains * len(classes)).view(shape)
        sums = values.new_zeros(counts.numel(), values.shape[1]).index_add_(0, cell, values)
        means = sums.unflatten(0, shape) / counts.clamp(min=1)[..., None]
        shared = (counts > 0).sum(0) > 1
        return cls(means[:, shared], counts[:, shared])

    @property
    def present(self) -> Tensor:
        return self.counts > 0

    def consensus(self) -> Tensor:
        """Each class's mean over the domains that have it."""
        return self.means.sum(0) / self.present.sum(0)[:, None]


def read(sources: Sources, rows: np.ndarray, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """`reduce` of these rows' inputs, on the CPU, with few full-sized ones in memory at once."""
    at_once = max(1, _VALUES_PER_READ // sources.inputs(rows[:1]).numel())
    starts = range(0, len(rows), at_once)
    return torch.cat([reduce(sources.inputs(rows[i : i + at_once]).float().cpu()) for i in starts])


def shrink(images: Tensor, side: int) -> Tensor:
    """The images at no more than `side` pixels a side."""
    return F.adaptive_avg_pool2d(images, side) if images.shape[-1] > side else images
