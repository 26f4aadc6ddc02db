"""Telling images of the kind that a model was trained on from images of another kind.

An image is unfamiliar if much of it is unexplained by any mix of the training images' clusters,
or if little is unexplained by blank and noise pictures. Features are not centred: what the
training images have in common is the very thing that a foreign image lacks.
"""

from dataclasses import dataclass, replace

import numpy as np

from unseen.linear.clusters import FEWEST_MEMBERS, cluster_means, unit_rows
from unseen.linear.made_up import BLANK_AND_NOISE

_FEWEST_IMAGES = 2 * FEWEST_MEMBERS
_USUAL = 0.98
"""The share of the training images that set the usual distance."""
_ALLOWANCE = 0.3
"""The limit lies this share of the way from the usual distance to that of made-up scenes."""
_SAMPLE, _SAMPLE_OF_A_DOMAIN = 2000, 50
_MOST_CLUSTERS, _COLUMNS_FOR_A_CLUSTER = 32, 4
_FOLDS = 4
_NEIGHBOURS = 3
_ROUNDING = 1e-4


@dataclass(frozen=True)
class InputCheck:
    """It knows nothing of labels. A distance is the squared sine of an angle, from 0 to 1."""

    columns: list[list[int]]
    """The start and stop of each part of the features that it reads. They count equally."""
    familiar: np.ndarray
    """Orthonormal rows that span the means of clusters of training images."""
    limit: float
    blank: np.ndarray
    """Orthonormal rows that span the blank and noise pictures."""
    blank_limit: float
    """The distance from those within which an image counts as one."""
    origin: np.ndarray | None = None
    """What is subtracted from the features first, if it was made from a `NearestImages`."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        domains: np.ndarray,
        groups: np.ndarray | None,
        parts: list[slice],
        unrelated: np.ndarray,
        validation: np.ndarray | None = None,
    ) -> "InputCheck | None":
        """From the sources' features, and those of `unrelated_pictures`. None with too few images.

        A network draws the images that it trained on closer together than new ones. For such a
        network, `validation` marks the rows that it did not train on, and they set the limit.
        """
        columns = [list(part.indices(features.shape[1])[:2]) for part in parts]
        if len(rows := _sample(features, domains)) < _FEWEST_IMAGES:
            return None
        points, made_up = _directions(features[rows], columns), _directions(unrelated, columns)
        blank, scenes = _span(made_up[:BLANK_AND_NOISE]), made_up[BLANK_AND_NOISE:]
        units = _units(groups, rows)
        familiar, distances = _familiar(points, units), _cross_validated(points, units)
        usual = np.quantile(distances, _USUAL)
        if validation is not None and validation[rows].any():
            usual = max(usual, np.quantile(distances[validation[rows]], _USUAL))
        far = np.median(_distances(scenes, familiar))
        limit = float(usual + _ALLOWANCE * max(far - usual, 0))
        return cls(columns, familiar, limit, blank, _blank_limit(points, blank))

    def aggregated(self) -> "InputCheck | None":
        """The check as it may be stored: with no single image's features."""
        return self

    def including(self, features: np.ndarray, groups: np.ndarray | None) -> "InputCheck | None":
        """Familiar with a new site's images too, if they are enough for a cluster."""
        if len(rows := _sample(features, np.zeros(len(features), int))) < FEWEST_MEMBERS:
            return self
        points, units = self._directions(features[rows]), _units(groups, rows)
        distances = _cross_validated(points, units, self.familiar)
        # Rounded down, so that one stray file among a few images does not undo the check.
        usual = float(np.quantile(distances, _USUAL, method="lower"))
        return replace(
            self,
            familiar=_familiar(points, units, self.familiar),
            limit=max(self.limit, usual),
            blank_limit=min(self.blank_limit, _blank_limit(points, self.blank)),
        )

    def excess(self, features: np.ndarray) -> np.ndarray:
        """How far each image is beyond the limits. It is negative for a familiar image."""
        points = self._directions(features)
        too_far = _distances(points, self.familiar) - self.limit
        return np.maximum(too_far, self.blank_limit - _distances(points, self.blank))

    def flags(self, features: np.ndarray) -> np.ndarray:
        return self.excess(features) > 0

    def _directions(self, features: np.ndarray) -> np.ndarray:
        moved = features if self.origin is None else features - self.origin
        return _directions(moved, self.columns)


class NearestImages(InputCheck):
    """A check on the mean cosine distance to the nearest single images, which `familiar` holds."""

    @classmethod
    def of(cls, centre: np.ndarray, references: np.ndarray, limit: float) -> "NearestImages":
        """`references` are the images' centred unit rows."""
        rows = references.astype(np.float32)
        return cls([[0, len(centre)]], rows, limit, np.zeros_like(rows[:1]), 0.0, centre)

    def aggregated(self) -> InputCheck | None:
        """None if there are too few images to hide them."""
        points = self.familiar[_sample(self.familiar, np.zeros(len(self.familiar), int))]
        if len(points) < _FEWEST_IMAGES:
            return None
        # The limit was set on new images. They may lie farther out than these do from each other.
        among_themselves = _nearest(points @ points.T - 2 * np.eye(len(points)))
        farther = max(1, self.limit / max(np.quantile(among_themselves, _USUAL), _ROUNDING))
        units = np.arange(len(points))
        limit = float(farther * np.quantile(_cross_validated(points, units), _USUAL))
        familiar = _familiar(points, units)
        return InputCheck(self.columns, familiar, limit, self.blank, self.blank_limit, self.origin)

    def including(self, features: np.ndarray, groups: np.ndarray | None) -> InputCheck | None:
        check = self.aggregated()
        return check and check.including(features, groups)

    def excess(self, features: np.ndarray) -> np.ndarray:
        return _nearest(self._directions(features) @ self.familiar.T) - self.limit


def _nearest(cosines: np.ndarray) -> np.ndarray:
    return 1 - np.sort(cosines, axis=1)[:, -_NEIGHBOURS:].mean(1)


def _directions(features: np.ndarray, columns: list[list[int]]) -> np.ndarray:
    parts = [unit_rows(features[:, start:stop].astype(np.float32)) for start, stop in columns]
    return np.hstack(parts) / np.float32(len(parts) ** 0.5)


def _distances(points: np.ndarray, span: np.ndarray) -> np.ndarray:
    return 1 - np.square(points @ span.T).sum(1)


def _span(rows: np.ndarray) -> np.ndarray:
    _, sizes, axes = np.linalg.svd(np.nan_to_num(rows), full_matrices=False)
    return axes[sizes >= _ROUNDING * sizes[0]]


def _familiar(points: np.ndarray, units: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    # As many clusters as there are columns would explain any image.
    most = min(_MOST_CLUSTERS, points.shape[1] // _COLUMNS_FOR_A_CLUSTER)
    means = cluster_means(points, units, most)
    return _span(means if known is None else np.vstack([known, means]))


def _cross_validated(
    points: np.ndarray, units: np.ndarray, known: np.ndarray | None = None
) -> np.ndarray:
    """Each image's distance from clusters that were made without its patient."""
    distances, folds = np.zeros(len(points)), units % _FOLDS
    for fold in np.unique(folds):
        left_out = folds == fold
        familiar = _familiar(points[~left_out], units[~left_out], known)
        distances[left_out] = _distances(points[left_out], familiar)
    return distances


def _blank_limit(points: np.ndarray, blank: np.ndarray) -> float:
    """Short of the nearest training images, so that blanks pass where the sources have them."""
    nearest = np.quantile(_distances(points, blank), 1 - _USUAL, method="higher")
    return float((1 - _ALLOWANCE) * nearest - _ROUNDING)


def _units(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Each row's patient, numbered from 0. With too few for a cluster, each image is its own."""
    if groups is None or len(np.unique(groups[rows])) < FEWEST_MEMBERS:
        return np.arange(len(rows))
    return np.unique(groups[rows], return_inverse=True)[1]


def _sample(features: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Finite rows in random order, with some of every domain however small it is."""
    shuffled = np.random.default_rng(0).permutation(len(domains))
    is_chosen = np.arange(len(domains)) < _SAMPLE
    for domain in np.unique(domains):
        is_chosen[np.flatnonzero(domains[shuffled] == domain)[:_SAMPLE_OF_A_DOMAIN]] = True
    rows = shuffled[is_chosen]
    rows = rows[np.isfinite(features[rows]).all(1)]
    # Copies count once, since a mean of copies would be one image.
    return np.array(list({features[row].tobytes(): row for row in rows}.values()), int)
