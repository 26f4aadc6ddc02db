"""Class means, and the covariance within classes. Heads and `adapt` are both built on them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

Piece = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Some images' features, labels and weights."""
Precision = Callable[[np.ndarray], np.ndarray]
"""Multiplies rows by the inverse of a covariance."""


@dataclass(frozen=True)
class Covariance:
    matrix: np.ndarray
    """The covariance itself or, with fewer images than features, rows whose products sum to it."""

    @property
    def _is_whole(self) -> bool:
        return self.matrix.shape[0] == self.matrix.shape[1]

    @property
    def trace(self) -> float:
        return float(np.trace(self.matrix) if self._is_whole else np.vdot(self.matrix, self.matrix))

    def solve(self, vectors: np.ndarray, ridge: float) -> np.ndarray:
        """Each row of `vectors` times the inverse of the covariance with `ridge` added."""
        matrix, added = self.matrix, ridge * np.eye(len(self.matrix))
        if self._is_whole:
            return np.linalg.solve(matrix + added, vectors.T).T
        # Woodbury's identity: the system to solve is only as large as the number of images.
        within = np.linalg.solve(matrix @ matrix.T + added, matrix @ vectors.T)
        return (vectors - within.T @ matrix) / ridge

    def principal(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The largest variances, and a unit row for the direction of each."""
        matrix = self.matrix
        variances, axes = np.linalg.eigh(matrix if self._is_whole else matrix @ matrix.T)
        kept = np.flatnonzero(variances > 1e-10 * variances[-1])[::-1][:most]
        variances, axes = variances[kept], axes.T[kept]
        return variances, axes if self._is_whole else axes @ matrix / np.sqrt(variances)[:, None]


@dataclass(frozen=True)
class Moments:
    means: np.ndarray
    """A row for each class."""
    within: list[Covariance]
    """For each part of the features."""

    @classmethod
    def of(
        cls, pieces: Callable[[], Iterable[Piece]], classes: int, parts: Sequence[slice]
    ) -> "Moments":
        """The pieces are read twice, and never held together unless they are few."""
        means, mass, count = weighted_means(pieces(), classes)
        widths = [means[:, part].shape[1] for part in parts]
        within = [np.zeros((width if count >= width else 0, width)) for width in widths]
        for features, labels, weights in pieces():
            residuals = features - means.astype(np.float32)[labels]
            residuals *= np.sqrt(weights / mass.sum()).astype(np.float32)[:, None]
            for at, part in enumerate(parts):
                rows = residuals[:, part]
                is_whole = count >= widths[at]
                within[at] = (
                    within[at] + rows.T @ rows if is_whole else np.vstack([within[at], rows])
                )
        return cls(means, list(map(Covariance, within)))


def weighted_means(pieces: Iterable[Piece], classes: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Each class's mean and total weight, and the number of images."""
    sums, mass, count = np.zeros((classes, 0)), np.zeros(classes), 0
    for features, labels, weights in pieces:
        sums = sums if count else np.zeros((classes, features.shape[1]))
        present, codes = np.unique(labels, return_inverse=True)
        members = np.zeros((len(present), len(labels)))
        members[codes, np.arange(len(labels))] = weights
        sums[present] += members @ features
        mass[present] += members.sum(1)
        count += len(labels)
    return sums / mass[:, None], mass, count


def equal_cells(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Weights that sum to one for each class, shared equally by the domains that have it."""
    cells = labels * (domains.max(initial=0) + 1) + domains
    weights = 1 / np.bincount(cells)[cells]
    return weights / np.bincount(labels, weights)[labels]
