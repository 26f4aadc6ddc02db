"""Telling images of the kind that a model was trained on from images of another kind.

An image is unfamiliar if it is far from every cluster of training images, or close to a blank or
noise picture. Distances are cosine distances of features that are not centred: what the training
images have in common is the very thing that a foreign image lacks.
"""

from dataclasses import dataclass, replace

import numpy as np

from unseen.linear.clusters import FEWEST_MEMBERS, cluster_means, unit_rows
from unseen.linear.made_up import BLANK_AND_NOISE, unrelated_pictures

__all__ = ["FEWEST_IMAGES", "InputCheck", "unrelated_pictures"]

FEWEST_IMAGES = 2 * FEWEST_MEMBERS
_USUAL = 0.98
"""The share of the training images that set the usual distance."""
_ALLOWANCE = 1 / 3
"""The limit lies this share of the way from the usual distance to that of made-up scenes."""
_SAMPLE, _SAMPLE_OF_A_DOMAIN = 2000, 50
_FOLDS = 4
_ROUNDING = 1e-4


@dataclass(frozen=True)
class InputCheck:
    columns: list[list[int]]
    """The start and stop of each backbone's own output. They count equally."""
    centres: np.ndarray
    limit: float
    blanks: np.ndarray
    """The directions of the blank and noise pictures."""
    blank_limits: np.ndarray
    """The distance from each of them within which an image counts as one."""
    origin: np.ndarray | None = None
    """What is subtracted from the features first, in a check made `from_references`."""
    neighbours: int = 1
    """Over how many of the nearest centres the distance is averaged."""
    holds_single_images: bool = False

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        domains: np.ndarray,
        groups: np.ndarray | None,
        own: list[slice],
        unrelated: np.ndarray,
        validation: np.ndarray | None = None,
    ) -> "InputCheck | None":
        """From the sources' features, and those of `unrelated_pictures`. None with too few images.

        A network draws the images that it trained on closer together than new ones. For such a
        network, `validation` marks the rows that it did not train on, and they set the limit.
        """
        columns = [list(part.indices(features.shape[1])[:2]) for part in own]
        rows = _sample(domains)
        rows = rows[_distinct(features[rows])]
        if len(rows) < FEWEST_IMAGES:
            return None
        points, made_up = _directions(features[rows], columns), _directions(unrelated, columns)
        blanks, scenes = made_up[:BLANK_AND_NOISE], made_up[BLANK_AND_NOISE:]
        units = _units(None if groups is None else groups[rows], len(rows))
        centres, distances = _centres(points, units), _cross_validated(points, units)
        usual = np.quantile(distances, _USUAL)
        if validation is not None and validation[rows].any():
            usual = max(usual, np.quantile(distances[validation[rows]], _USUAL, method="higher"))
        far = np.median(_distances(scenes, centres))
        limit = float(usual + _ALLOWANCE * max(far - usual, 0))
        return cls(columns, centres, limit, blanks, _blank_limits(points, blanks))

    @classmethod
    def from_references(
        cls, centre: np.ndarray, references: np.ndarray, limit: float
    ) -> "InputCheck":
        """A check on the mean distance to the three nearest of single images' centred features."""
        columns, neighbours = [[0, len(centre)]], min(3, len(references))
        blanks = np.zeros((0, len(centre)), np.float32)
        return cls(columns, references, limit, blanks, blanks[:, 0], centre, neighbours, True)

    def aggregated(self) -> "InputCheck | None":
        """One that holds no single image's features. None if there are too few to hide them."""
        if not self.holds_single_images:
            return self
        points = self.centres[_distinct(self.centres)].astype(np.float32)
        if len(points) < FEWEST_IMAGES:
            return None
        units = np.arange(len(points))
        limit = float(np.quantile(_cross_validated(points, units), _USUAL, method="higher"))
        centres = _centres(points, units)
        return replace(self, centres=centres, limit=limit, neighbours=1, holds_single_images=False)

    def including(self, site_features: np.ndarray, groups: np.ndarray | None) -> "InputCheck":
        """Familiar with a new site too, if it has enough images for a cluster."""
        rows = _sample(np.zeros(len(site_features), int))
        rows = rows[_distinct(site_features[rows])]
        if len(rows) < FEWEST_MEMBERS:
            return self
        points = self._directions(site_features[rows])
        units = _units(None if groups is None else groups[rows], len(rows))
        distances = np.minimum(_cross_validated(points, units), self.distances(site_features[rows]))
        # Rounded down, so that one stray file among a few images does not undo the check.
        usual = float(np.quantile(distances, _USUAL, method="lower"))
        return replace(
            self,
            centres=np.vstack([self.centres, _centres(points, units)]),
            limit=max(self.limit, usual),
            blank_limits=np.minimum(self.blank_limits, _blank_limits(points, self.blanks)),
        )

    def distances(self, features: np.ndarray) -> np.ndarray:
        """Each image's distance from the training images."""
        return _distances(self._directions(features), self.centres, self.neighbours)

    def excess(self, features: np.ndarray) -> np.ndarray:
        """How far each image is beyond the limits. It is negative for a familiar image."""
        points = self._directions(features)
        too_far = _distances(points, self.centres, self.neighbours) - self.limit
        too_blank = self.blank_limits - (1 - points @ self.blanks.T)
        return np.column_stack([too_far, too_blank]).max(1)

    def flags(self, features: np.ndarray) -> np.ndarray:
        return self.excess(features) > 0

    def _directions(self, features: np.ndarray) -> np.ndarray:
        moved = features if self.origin is None else features - self.origin
        return _directions(moved, self.columns)


def _directions(features: np.ndarray, columns: list[list[int]]) -> np.ndarray:
    """Unit rows, whose product is the mean of the backbones' cosines."""
    parts = [unit_rows(features[:, start:stop].astype(np.float32)) for start, stop in columns]
    return np.hstack(parts) / np.float32(len(parts) ** 0.5)


def _distances(points: np.ndarray, centres: np.ndarray, neighbours: int = 1) -> np.ndarray:
    cosines = points @ centres.astype(np.float32, copy=False).T
    return 1 - np.sort(cosines, axis=1)[:, -neighbours:].mean(1)


def _centres(points: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Halfway between each cluster and the mean of all the images.

    A new site's image often resembles the sources in general, but none of their clusters.
    """
    return (unit_rows(cluster_means(points, units)) + points.mean(0)) / 2


def _cross_validated(points: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each image's distance from centres that were made without its patient."""
    distances, folds = np.zeros(len(points)), units % _FOLDS
    for fold in np.unique(folds):
        left_out = folds == fold
        centres = _centres(points[~left_out], units[~left_out])
        distances[left_out] = _distances(points[left_out], centres)
    return distances


def _blank_limits(points: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    """Halfway to the nearest training images, so that blanks pass where the sources have them."""
    nearest = np.quantile(1 - points @ blanks.T, 1 - _USUAL, axis=0, method="higher")
    return (nearest / 2 - _ROUNDING).astype(np.float32)


def _units(groups: np.ndarray | None, count: int) -> np.ndarray:
    """Each image's patient, numbered from 0. With too few for a cluster, each image is its own."""
    if groups is None or len(np.unique(groups)) < FEWEST_MEMBERS:
        return np.arange(count)
    return np.unique(groups, return_inverse=True)[1]


def _sample(domains: np.ndarray) -> np.ndarray:
    """Rows in random order, with some of every domain however small it is."""
    shuffled = np.random.default_rng(0).permutation(len(domains))
    is_chosen = np.arange(len(domains)) < _SAMPLE
    for domain in np.unique(domains):
        is_chosen[np.flatnonzero(domains[shuffled] == domain)[:_SAMPLE_OF_A_DOMAIN]] = True
    return shuffled[is_chosen]


def _distinct(features: np.ndarray) -> np.ndarray:
    """The positions of the finite rows, without copies: a mean of copies would be one image."""
    finite = np.flatnonzero(np.isfinite(features).all(1))
    return np.array(list({features[row].tobytes(): row for row in finite}.values()), int)
