"""Class means and the covariance within classes, gathered a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unseen.deep.core import FrozenSources

_ROWS_AT_ONCE = 2048

Piece = tuple[Tensor, Tensor, Tensor]
"""Some rows' features, labels and weights."""


@dataclass(frozen=True)
class Moments:
    means: Tensor
    """A row for each class."""
    within: list[Tensor]
    """For each part of the features."""

    @classmethod
    def of(cls, pieces: Iterable[Piece], classes: int, parts: Sequence[slice]) -> "Moments":
        sums = torch.zeros(classes, parts[-1].stop, dtype=torch.float64)
        mass = torch.zeros(classes, dtype=torch.float64)
        squares = [sums.new_zeros(2 * (part.stop - part.start,)) for part in parts]
        for features, labels, weights in pieces:
            weighted = features * weights.float()[:, None]
            for square, part in zip(squares, parts, strict=True):
                square += weighted[:, part].T @ features[:, part]
            sums.index_add_(0, labels, weighted.double())
            mass.index_add_(0, labels, weights)
        means = sums / mass[:, None]
        within = [
            (square - means[:, part].T @ sums[:, part]) / mass.sum()
            for square, part in zip(squares, parts, strict=True)
        ]
        return cls(means, within)


def weighted_pieces(sources: FrozenSources, copies: int = 0, share: float = 0) -> Iterator[Piece]:
    """The sources, then restyled copies with their `share`. Each class weighs one in all."""
    share = share if copies else 0
    labels = torch.from_numpy(sources.labels)
    weights = (1 - share) * equal_cells(sources.labels, sources.domains)
    for start in range(0, len(sources), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(sources)))
        yield sources.features(rows), labels[rows], weights[rows]
    if share:
        rows, features = sources.restyled(copies)
        yield (
            features,
            labels[rows],
            share * equal_cells(sources.labels[rows], sources.domains[rows]),
        )


def equal_cells(labels: np.ndarray, domains: np.ndarray) -> Tensor:
    """Weights that sum to one for each class, shared equally by the domains that have it."""
    cells = labels * (domains.max(initial=0) + 1) + domains
    weights = 1 / np.bincount(cells)[cells]
    return torch.from_numpy(weights / np.bincount(labels, weights)[labels])
