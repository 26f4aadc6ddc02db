"""Ridge regression for labels, grades and numbers. All outputs share each covariance's solve."""

from collections.abc import Callable, Iterator

import numpy as np

from unseen.linear.head import FrozenSources
from unseen.linear.layers import Linear
from unseen.linear.moments import Covariance, Moments, Piece

Slopes = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From a shift of each image's scores to the gradient and curvature of its log-likelihood."""
_ROWS_AT_ONCE = 2048
_TINY = 1e-12
_LIGHTER = 0.1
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
    filled, members = np.nan_to_num(values), np.eye(sites.max() + 1)[sites].T
    mass = known.sum(0).clip(_TINY)
    level = (known * filled).sum(0) / mass
    deviations = filled - (members @ (known * filled) / (members @ known).clip(_TINY))[sites]
    if np.square(deviations * known).sum() < _TINY * np.square((filled - level) * known).sum():
        sites, deviations = 0 * sites, filled - level  # each site has one value
    pulls = (known * deviations / mass).astype(np.float32)
    starts = range(0, len(sites), _ROWS_AT_ONCE)
    cuts = [slice(start, start + _ROWS_AT_ONCE) for start in starts]

    def pieces() -> Iterator[Piece]:
        return ((sources.features(sources.rows[at]), sites[at], weights[at]) for at in cuts)

    moments = Moments.of(pieces, sites.max() + 1, sources.parts)
    centre = moments.means.mean(0)
    each = zip(cuts, pieces(), strict=True)
    cross = sum(pulls[at].T @ (rows - centre.astype(np.float32)) for at, (rows, _, _) in each)
    cross, parts = np.asarray(cross, float), list(zip(moments.within, sources.parts, strict=True))
    weight = np.zeros_like(cross)
    for within, at in parts:
        weight[:, at] = within.solve(cross[:, at], _LIGHTER * ridge * max(within.trace, _TINY))
    weight /= len(parts)

    spread = np.sqrt((pulls * deviations).sum(0).clip(_TINY))
    # For a ridge, this is about the spread of its own scores.
    loudness = np.sqrt(np.abs((weight * cross).sum(1)))
    for anchors in sources.anchors:
        within = next(part for part, at in parts if at == anchors.columns)
        # All names respond to the kind of picture, which is what varies most. This discounts it.
        directions = within.solve(anchors.directions, ridge * max(within.trace, _TINY))
        directions /= _deviation(within, directions)[:, None]
        correlation = (directions * cross[:, anchors.columns]).sum(1) / spread
        share = names * _trust(correlation, level) * loudness
        weight[:, anchors.columns] += share[:, None] * directions
    return Linear(weight, level - weight @ centre)


def _deviation(covariance: Covariance, directions: np.ndarray) -> np.ndarray:
    matrix = covariance.matrix
    products = directions @ matrix.T
    other = directions if matrix.shape[0] == matrix.shape[1] else products
    return np.sqrt((products * other).sum(1).clip(_TINY))


def _trust(correlation: np.ndarray, share: np.ndarray) -> np.ndarray:
    """From 0 for a name that finds its label no better than chance to 1 for a perfect one."""
    from scipy.special import erf

    correlation = correlation.clip(0, 0.999)
    apart = correlation / np.sqrt((1 - correlation**2) * (share * (1 - share)).clip(_TINY))
    return erf(apart / 2)  # twice the AUROC of two normal distributions, less one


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
