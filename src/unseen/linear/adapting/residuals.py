"""Adapting labels, grades and numbers: a regression on the first model's errors at the site.

Each score gets an offset, a new slope, and a share of a ridge regression on the features. All three
are drawn to zero, so a few labels change little, and features that explain nothing are not used.
"""

from collections.abc import Callable

import numpy as np

from unseen.linear.adapting.site import SiteImages
from unseen.linear.layers import Correction
from unseen.linear.regression import most_probable_weights

SiteSlopes = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From logits and their truth to each image's gradient and curvature along each tilt."""
MOST_IMAGES = 2000
_FOLDS = 5
_PRIOR = np.array([1.0, 10.0, 2.0])
"""The precisions of the offset, of the change of slope, and of the ridge's share."""
_RIDGE = 0.3
_TINY = 1e-9


def fit_residuals(
    images: SiteImages, truth: np.ndarray, units: np.ndarray, tilts: np.ndarray, slopes: SiteSlopes
) -> Correction:
    """`tilts` has a row for each score: what one unit of it adds to the logits."""
    logits, folds = images.logits.astype(float), _folds(units)
    to_scores = np.linalg.pinv(tilts)
    usual = (logits @ to_scores).mean(0)
    scores = logits @ to_scores - usual

    def weights_of(*columns: np.ndarray) -> np.ndarray:
        stacked, prior = np.stack([np.ones_like(scores), *columns], 2), _PRIOR[: 1 + len(columns)]
        return most_probable_weights(stacked, lambda s: slopes(logits + s @ tilts, truth), prior).T

    offset, slope = weights_of(scores)
    gradient, curvature = slopes(logits + (offset + slope * scores) @ tilts, truth)
    # The images' curvature, and not its own, so that no sure mistake has a huge residual.
    residuals = (gradient - gradient.mean(0)) / (curvature.mean(0) + 1 / len(logits))
    centre = images.whitened.mean(0)
    rows = images.whitened - centre
    rows /= np.sqrt(max(float(np.square(rows).sum(1).mean()), _TINY))
    inverse = np.linalg.inv((rows @ rows.T).astype(float) + 1 + _RIDGE * np.eye(len(rows)))
    dual, left_out = inverse @ residuals, np.zeros_like(residuals)
    for fold in np.unique(folds):  # what the other folds predict for each, in closed form
        at = np.flatnonzero(folds == fold)
        left_out[at] = residuals[at] - np.linalg.solve(inverse[np.ix_(at, at)], dual[at])
    with_ridge = weights_of(scores, left_out)
    offset, slope, share = np.where(with_ridge[2] > 0, with_ridge, [offset, slope, 0 * slope])
    slope = slope.clip(-0.9)  # a few labels must not turn the model's order upside down

    length = np.sqrt(max(float(np.square(images.whitened - centre).sum(1).mean()), _TINY))
    weight = share[:, None] * (dual.T @ rows) / length
    mixing = np.eye(tilts.shape[1]) + (tilts.T * slope) @ to_scores.T
    return Correction(tilts.T @ weight, mixing, (offset - slope * usual - weight @ centre) @ tilts)


def cross_validated(
    images: SiteImages, truth: np.ndarray, units: np.ndarray, tilts: np.ndarray, slopes: SiteSlopes
) -> np.ndarray:
    """Each image's logits, from a fit that saw neither it nor its group."""
    logits, folds = images.logits.astype(float), _folds(units)
    for at in (folds == fold for fold in np.unique(folds)):
        correction = fit_residuals(images[~at], truth[~at], units[~at], tilts, slopes)
        logits[at] = images[at].corrected(correction)
    return logits


def _folds(units: np.ndarray) -> np.ndarray:
    return np.unique(units, return_inverse=True)[1] % _FOLDS
