"""Whether a batch of images differs from earlier ones by more than chance.

Both tests compare average features within classes, since the differences between classes would
hide a small change of site. `docs/new-site.md` gives the mathematics.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

FALSE_ALARM_RATE = 0.02
"""One of the tests is approximate, so this is well below the 5% that the manual states."""
FEWEST_GROUPS = 5
MOST_IMAGES = 500
"""The tests hold a matrix of all pairs, so a larger batch is sampled."""
_FEWEST_IMAGES_IN_A_CELL = 5
_MOST_CELLS = 200
_PERMUTATIONS = 1999


@dataclass(frozen=True, eq=False)
class Batch:
    features: np.ndarray
    labels: np.ndarray
    """The model's answers."""
    groups: np.ndarray


@dataclass(frozen=True, eq=False)
class Reference:
    """Average features of a model's sources, for each cell: one class at one site."""

    means: np.ndarray
    """A row for each cell, in units of `scale`."""
    noise: np.ndarray
    """The expected squared error of each row of `means`."""
    scale: np.ndarray
    """Each feature's standard deviation within cells."""
    pooled_classes: np.ndarray
    """The classes that were too rare at some site for a cell of their own."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        domains: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> Self | None:
        """None if there are too few images. The other arguments hold one integer an image."""
        cells = list(_cells(labels, domains, groups))
        if not cells:
            return None
        squares = sum(features[rows].var(0, np.float64) * len(rows) for rows, _ in cells)
        scale = _scale(np.asarray(squares) / len(features))
        empty = cls(np.zeros((0, len(scale)), np.float32), np.zeros(0), scale, np.zeros(0, int))
        return empty._with_cells(features, labels, cells)

    def including(
        self, features: np.ndarray, labels: np.ndarray, groups: np.ndarray | None = None
    ) -> Self:
        """With a further site, so that its later batches count as unchanged."""
        return self._with_cells(features, labels, list(_cells(labels, None, groups)))

    def _with_cells(
        self, features: np.ndarray, labels: np.ndarray, cells: list[tuple[np.ndarray, np.ndarray]]
    ) -> Self:
        means, noise, pooled = list(self.means), list(self.noise), self.pooled_classes
        for rows, groups in cells:
            scaled = features[rows] / self.scale
            means.append(scaled.mean(0))
            noise.append(np.square(_errors_of_mean(scaled, groups, np.zeros_like(groups))).sum())
            if np.ptp(labels[rows]):
                pooled = np.union1d(pooled, labels[rows])
        return replace(
            self, means=np.array(means, np.float32), noise=np.array(noise), pooled_classes=pooled
        )

    def distances(self, features: np.ndarray) -> np.ndarray:
        """From each image to the nearest cell. It is about 1 for an ordinary image."""
        scaled, means = (features / self.scale).astype(float), self.means.astype(float)
        squares = (np.square(means).sum(1) - 2 * scaled @ means.T).min(1) + np.square(scaled).sum(1)
        return np.sqrt(np.maximum(squares, 0) / len(self.scale))

    def p_value(self, batch: Batch) -> float | None:
        """How often a batch from any mix of cells lies this far out. None for too few groups."""
        from scipy.optimize import nnls  # Every model loads this file, and SciPy is slow to load.
        from scipy.special import fdtrc

        if len(np.unique(batch.groups)) < FEWEST_GROUPS:
            return None
        scaled = batch.features / self.scale
        strata = np.where(np.isin(batch.labels, self.pooled_classes), -1, batch.labels)
        errors = _errors_of_mean(scaled, batch.groups, strata)
        # With a row of ones appended, the solution is proportional to the nearest mix.
        offsets = (self.means - scaled.mean(0, np.float64)).T
        mix = nnls(np.vstack([offsets, np.ones(len(self.means))]), np.r_[0 * self.scale, 1])[0]
        mix /= mix.sum()
        by_chance = np.square(errors).sum() + np.square(mix) @ self.noise
        ratio = np.square(offsets @ mix).sum() / max(by_chance, 1e-6)
        dimensions = _effective_dimensions(errors)
        return float(fdtrc(dimensions, dimensions * (len(errors) - 1), ratio))


def p_value_between(earlier: Batch, batch: Batch) -> float | None:
    """A permutation test of the images within classes, and of the class mix.

    Groups are permuted whole, and one that is in both batches counts as two. None for too few.
    """
    first, second = (np.unique(each.groups, return_inverse=True)[1] for each in (earlier, batch))
    if min(first.max(), second.max()) + 1 < FEWEST_GROUPS:
        return None
    groups = np.r_[first, second + first.max() + 1]
    is_new = np.arange(groups.max() + 1) > first.max()
    shuffled = np.random.default_rng(0).permuted(np.tile(is_new, (_PERMUTATIONS, 1)), axis=1)
    contrasts = np.vstack([is_new, shuffled])[:, groups].astype(float)
    contrasts -= contrasts.mean(1, keepdims=True)

    def p_value(similarity: np.ndarray) -> float:
        across_groups = similarity * (groups[:, None] != groups)
        scores = (contrasts @ across_groups * contrasts).sum(1) / np.square(contrasts).sum(1)
        return float(np.mean(scores >= scores[0] - 1e-9))

    classes = np.unique(np.r_[earlier.labels, batch.labels], return_inverse=True)[1]
    members = np.eye(classes.max() + 1)[classes]
    features = np.vstack([earlier.features, batch.features]).astype(float)
    features -= members @ (members.T @ features / members.sum(0)[:, None])
    features /= _scale(features.var(0))
    gram = features @ features.T
    # Whitening keeps a few directions of large variance from hiding all the others.
    ridge = max(gram.diagonal().mean(), 1) * np.eye(len(gram))
    mix = members - members.mean(0)
    return min(2 * p_value(np.linalg.solve(gram + ridge, gram)), 2 * p_value(mix @ mix.T), 1)


def _scale(variance: np.ndarray) -> np.ndarray:
    """The floor keeps a feature that hardly varied from deciding a test alone."""
    return np.sqrt(variance + 0.1 * variance.mean() + 1e-12).astype(np.float32)


def _cells(
    labels: np.ndarray, domains: np.ndarray | None, groups: np.ndarray | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each cell's rows and their groups. Small cells are pooled by site, and then all together."""
    everywhere = np.zeros(len(labels), np.int64)
    sites = everywhere if domains is None else domains.astype(np.int64)
    units = np.arange(len(labels)) if groups is None else groups.astype(np.int64)
    for site in np.unique(sites):
        rows = np.flatnonzero(sites == site)
        if not np.ptp(units[rows]):  # The user's groups are the sites themselves.
            units[rows] = -1 - rows
    cell_of = np.full(len(labels), -1)
    smallest = max(_FEWEST_IMAGES_IN_A_CELL, len(labels) // _MOST_CELLS)
    for keys in (sites * (int(labels.max(initial=0)) + 1) + labels, sites, everywhere):
        for key in np.unique(keys[cell_of < 0]):
            rows = np.flatnonzero((keys == key) & (cell_of < 0))
            if len(rows) >= smallest and np.ptp(units[rows]):
                cell_of[rows] = cell_of.max() + 1
    # Left out, the last few images could be recovered from other averages that include them.
    cell_of[cell_of < 0] = cell_of.max(initial=-1)
    for cell in range(cell_of.max(initial=-1) + 1):
        rows = np.flatnonzero(cell_of == cell)
        yield rows, units[rows]


def _errors_of_mean(values: np.ndarray, groups: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """A row for each group. Their squares sum to the mean's variance, given the strata's sizes."""
    groups = np.unique(groups, return_inverse=True)[1]
    errors = np.zeros((groups.max() + 1, values.shape[1]), np.float32)
    for stratum in np.unique(strata):
        members = strata == stratum
        # A group is measured against a mean that it is part of, which hides some of its distance.
        peers = members if np.ptp(groups[members]) else np.ones_like(members)
        shares = np.bincount(groups[peers])[groups[members]] / peers.sum()
        distances = (values[members] - values[peers].mean(0)) / np.sqrt(1 - shares)[:, None]
        np.add.at(errors, groups[members], (distances / len(values)).astype(np.float32))
    return errors


def _effective_dimensions(errors: np.ndarray) -> float:
    """tr(C)² / tr(C²) for the rows' covariance C, from products of different rows."""
    gram = (errors @ errors.T).astype(float)
    own = np.diag(gram)
    across = np.square(gram).sum() - own @ own
    return max(float((own.sum() ** 2 - own @ own) / across), 1) if across > 0 else 1
