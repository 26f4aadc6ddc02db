"""Whether a batch of images differs from earlier ones by more than chance.

The test compares average features, so it needs only averages of the earlier images.
`docs/new-site.md` gives the mathematics. SciPy is imported late, since every model loads this file.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

FALSE_ALARM_RATE = 0.01
"""The test is approximate, so this is set well below the 5% that the manual states."""
FEWEST_GROUPS = 3
FEWEST_IMAGES = 5
_MOST_CELLS = 200
_MOST_IN_A_GRAM_MATRIX = 500


@dataclass(frozen=True, eq=False)
class Reference:
    """Average features of the earlier images, for each cell: one class at one site."""

    means: np.ndarray
    """A row for each cell, in units of `scale`."""
    noise: np.ndarray
    """The expected squared error of each row of `means`."""
    scale: np.ndarray
    """Each feature's standard deviation within cells."""
    dimensions: float
    """The effective number of independent features."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: np.ndarray | None = None,
        domains: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self | None:
        """None if there are too few images. The other arguments hold one integer an image."""
        cells = list(_cells(len(features), labels, domains, groups))
        if not cells:
            return None
        variance = sum(features[rows].var(0, np.float64) * len(rows) for rows, _ in cells)
        variance = np.asarray(variance) / len(features)
        # The floor keeps a feature that hardly varied from deciding the test alone.
        scale = np.sqrt(variance + 0.1 * variance.mean() + 1e-12).astype(np.float32)
        means, noise, examples = [], [], []
        for rows, units in cells:
            mean, errors = _mean_and_errors(features[rows] / scale, units)
            means.append(mean)
            noise.append(np.square(errors).sum())
            examples.append(errors[: _MOST_IN_A_GRAM_MATRIX // len(cells)] * len(errors))
        dimensions = _effective_dimensions(np.concatenate(examples))
        return cls(np.array(means, np.float32), np.array(noise), scale, dimensions)

    def including(
        self, features: np.ndarray, labels: np.ndarray | None, groups: np.ndarray | None = None
    ) -> Self:
        """With a further site, so that its later batches count as unchanged."""
        means, noise = list(self.means), list(self.noise)
        for rows, units in _cells(len(features), labels, None, groups):
            mean, errors = _mean_and_errors(features[rows] / self.scale, units)
            means.append(mean)
            noise.append(np.square(errors).sum())
        return replace(self, means=np.array(means, np.float32), noise=np.array(noise))

    def distances(self, features: np.ndarray) -> np.ndarray:
        """From each image to the nearest cell. It is about 1 for an ordinary image."""
        scaled, means = features / self.scale, self.means.astype(np.float64)
        to_cells = np.square(means).sum(1) - 2 * scaled @ means.T
        squares = to_cells.min(1) + np.square(scaled, dtype=np.float64).sum(1)
        return np.sqrt(np.maximum(squares, 0) / len(self.scale))

    def p_value(self, features: np.ndarray, groups: np.ndarray) -> float | None:
        """How often a batch from any mix of the cells lies this far out. None for too few groups."""
        from scipy.optimize import nnls
        from scipy.special import fdtrc

        if len(np.unique(groups)) < FEWEST_GROUPS:
            return None
        mean, errors = _mean_and_errors(features / self.scale, groups)
        # The nearest mix: with a row of ones appended, the solution is proportional to it.
        offsets = (self.means - mean).T
        mix = nnls(np.vstack([offsets, np.ones(len(self.means))]), np.r_[0 * mean, 1])[0]
        mix /= mix.sum()
        by_chance = np.square(errors).sum() + np.square(mix) @ self.noise
        ratio = np.square(offsets @ mix).sum() / max(by_chance, 1e-6)
        dimensions = min(self.dimensions, _effective_dimensions(errors[:_MOST_IN_A_GRAM_MATRIX]))
        return float(fdtrc(dimensions, dimensions * (len(errors) - 1), ratio))


def _cells(
    count: int, labels: np.ndarray | None, domains: np.ndarray | None, groups: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each cell's rows and their groups. Small cells are pooled by site, and then all together."""
    zeros = np.zeros(count, np.int64)
    labels, domains = (zeros if each is None else each for each in (labels, domains))
    units = np.arange(count) if groups is None else groups.astype(np.int64)
    for site in np.unique(domains):
        rows = np.flatnonzero(domains == site)
        if len(np.unique(units[rows])) == 1:  # The user's groups are the sites themselves.
            units[rows] = -1 - rows
    cell_of = np.full(count, -1)
    smallest = max(FEWEST_IMAGES, count // _MOST_CELLS)
    for keys in (domains * (labels.max(initial=0) + 1) + labels, domains, zeros):
        for key in np.unique(keys[cell_of < 0]):
            rows = np.flatnonzero((keys == key) & (cell_of < 0))
            if len(rows) >= smallest and len(np.unique(units[rows])) > 1:
                cell_of[rows] = cell_of.max() + 1
    # Left out, the last few images could be recovered from other averages that include them.
    cell_of[cell_of < 0] = cell_of.max(initial=-1)
    for cell in range(cell_of.max(initial=-1) + 1):
        rows = np.flatnonzero(cell_of == cell)
        yield rows, units[rows]


def _mean_and_errors(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a row for each group. Their squares sum to its cluster-robust variance."""
    mean = values.mean(0, np.float64)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    ordered = values[np.argsort(codes, kind="stable")] - mean.astype(values.dtype)
    sums = np.add.reduceat(ordered, np.cumsum(sizes) - sizes)
    return mean, sums / np.sqrt(len(values) * (len(values) - sizes))[:, None]


def _effective_dimensions(errors: np.ndarray) -> float:
    """tr(C)² / tr(C²) for the rows' covariance C, from products of different rows."""
    gram = errors @ errors.T
    own = np.diag(gram)
    across = np.square(gram).sum() - own @ own
    return max(float((own.sum() ** 2 - own @ own) / across), 1) if across > 0 else 1
