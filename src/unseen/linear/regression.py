"""Ridge regression for labels, grades and numbers. All outputs share each covariance's solve."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from unseen.linear.head import FrozenSources
from unseen.linear.layers import Linear
from unseen.linear.moments import Covariance, Moments, Piece

Slopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a shift of each image's scores to the gradient and curvature of its log-likelihood."""
_ROWS_AT_ONCE = 2048
_TINY = 1e-12
_LEAST_WITHIN = 0.25
"""With less of the variance than this within the sites, their differences are needed too."""
_NAMES, _MOST_TRUST = 4 / 3, 2
"""A name that separates the sources as well as the regression does counts twice as much by
default, since it knows no site."""
_LIGHTER = 0.3
"""The ridge is lighter than a discriminant's, as the variance includes what is to be predicted."""


def averaged_ridges(sources: FrozenSources, ridge: float, names: float) -> Linear:
    """A regression on each part of the features, averaged, and drawn to the outputs' names.

    Images are compared within their sites, so a model cannot learn a site's usual value from its
    look. An unknown value is left out of its own output.
    """
    assert sources.values is not None
    values, sites = sources.values, np.unique(sources.domains, return_inverse=True)[1]
    weights = 1 / np.bincount(sites)[sites]
    known = ~np.isnan(values) * weights[:, None]
    members, mass = np.eye(sites.max() + 1)[sites].T, known.sum(0).clip(_TINY)

    def mean(columns: np.ndarray) -> np.ndarray:
        return (known * columns).sum(0) / mass

    def within_sites(columns: np.ndarray) -> np.ndarray:
        return columns - (members @ (known * columns) / (members @ known).clip(_TINY))[sites]

    level, deviations = mean(np.nan_to_num(values)), within_sites(np.nan_to_num(values))
    whole = mean(np.nan_to_num(values - level) ** 2)
    if len(members) > 1 and mean(deviations**2).sum() < _LEAST_WITHIN * whole.sum():
        return averaged_ridges(replace(sources, domains=0 * sites), ridge, names)
    pulls = (known * deviations / mass).astype(np.float32)
    starts = range(0, len(sites), _ROWS_AT_ONCE)
    cuts = [slice(start, start + _ROWS_AT_ONCE) for start in starts]

    def pieces() -> Iterator[Piece]:
        return ((sources.features(sources.rows[at]), sites[at], weights[at]) for at in cuts)

    moments = Moments.of(pieces, sites.max() + 1, sources.parts)
    centre = moments.means.mean(0)
    each = zip(cuts, pieces(), strict=True)
    cross = sum(pulls[at].T @ (rows - centre.astype(np.float32)) for at, (rows, _, _) in each)
    cross, weight = np.asarray(cross, float), np.zeros((values.shape[1], len(centre)))
    parts = [
        (part, at, ridge * max(part.trace, _TINY))
        for part, at in zip(moments.within, sources.parts, strict=True)
    ]
    for part, at, added in parts:
        weight[:, at] = part.solve(cross[:, at], _LIGHTER * added) / len(parts)

    def scores_of(rows: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        return within_sites(
            np.vstack([x[:, columns] @ rows.T.astype(np.float32) for x, _, _ in pieces()])
        )

    def separation(scores: np.ndarray) -> np.ndarray:
        """How far the scores set images with a label apart from those without, as d′ does."""
        variances = mean(scores**2) * mean(deviations**2)
        correlation = (mean(scores * deviations) / np.sqrt(variances + _TINY**2)).clip(0, 0.999)
        return correlation / np.sqrt(1 - correlation**2)

    if sources.anchors:
        fitted = scores_of(weight)
        # Taking off what each image adds to its own score stands in for cross-validation.
        freedom = np.mean([_freedom(part, _LIGHTER * added) for part, _, added in parts])
        learned = separation(fitted - freedom / np.count_nonzero(known, 0).clip(1) * deviations)
        loudness = np.sqrt(np.abs(mean(fitted * deviations)))
    for anchors in sources.anchors:
        part, _, added = next(each for each in parts if each[1] == anchors.columns)
        # All names respond to the kind of picture, which is what varies most. This discounts it.
        directions = part.solve(anchors.directions, added)
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        named = scores_of(directions, anchors.columns)
        # A rare label has few images to judge by, so it is pooled with the mean of all labels.
        own = separation(named)
        ratio = np.minimum(own + own.mean(), 4 * own) / (learned + learned.mean() + _TINY)
        trust = np.square(ratio).clip(max=_MOST_TRUST)
        share = _NAMES * names * trust * loudness / np.sqrt(mean(named**2) + _TINY)
        weight[:, anchors.columns] += share[:, None] * directions
    return Linear(weight, level - weight @ centre)


def _freedom(covariance: Covariance, ridge: float) -> float:
    """The degrees of freedom of a ridge regression."""
    matrix = covariance.matrix
    square = matrix if matrix.shape[0] == matrix.shape[1] else matrix @ matrix.T
    return len(square) - ridge * float(
        np.trace(np.linalg.inv(square + ridge * np.eye(len(square))))
    )


def most_probable_weights(columns: np.ndarray, slopes: Slopes, prior: np.ndarray) -> np.ndarray:
    """For each score, the weights of its few `columns` (images × scores × columns) in its shift.

    `prior` is the precision of each weight around zero. It is Newton's method with short steps.
    """
    weights, by_score = np.zeros(columns.shape[1:]), columns.transpose(1, 2, 0)
    for _ in range(50):
        gradient, curvature = (each.T[:, None] for each in slopes((columns * weights).sum(2)))
        hessian = (by_score * curvature) @ by_score.transpose(0, 2, 1) + np.diag(prior)
        pull = (by_score * gradient).sum(2) - prior * weights
        step = np.linalg.solve(hessian, pull[..., None])[..., 0]
        length = np.linalg.norm(step, axis=1, keepdims=True)
        weights += step / length.clip(1)
        if length.max() < 1e-3:
            break
    return weights
