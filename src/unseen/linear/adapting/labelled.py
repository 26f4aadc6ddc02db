"""Adapting with labels: a linear discriminant whose prior is the sources.

A class's mean at the site is modelled as `contraction` times its mean at the sources, plus a shift
that all classes share, plus a deviation of its own. The result is blended with the first model,
by how clearly the labels show that the first model does not fit.
"""

from dataclasses import dataclass

import numpy as np

from unseen.linear.adapting.site import SiteImages
from unseen.linear.adapting.unlabelled import fit_without_labels
from unseen.linear.layers import Correction
from unseen.linear.statistics import SourceStatistics, level

_USUAL_CONTRACTION, _CONTRACTION_IMAGES = 0.7, 10
"""The prior for the contraction, and how many images it is worth."""
_LEAST_CONTRACTION = 0.1
_VARIANCE_IMAGES = 2
"""What the sources' variances are worth, so that one image for each class gives an estimate."""
_MOST_RESIDUALS = 500
_FOLDS = 10


@dataclass(frozen=True)
class LabelledPrior:
    """The constants that `benchmarks/adapting.py` chooses."""

    deviation: float = 1.0
    """The variance of a class's own deviation, over the variance between classes."""
    covariance: float = 1.0
    """The weight of each labelled image in the covariance within classes."""
    misfit: float = 5.0
    """The chi-squared statistic at which the site's discriminant and the first model weigh the same."""


@dataclass(frozen=True)
class LabelledFit:
    correction: Correction
    strength: float
    """The weight of the site's discriminant. The first model has the rest."""


def fit_with_labels(
    statistics: SourceStatistics,
    images: SiteImages,
    labels: np.ndarray,
    classes: int,
    prior: LabelledPrior | None = None,
) -> LabelledFit:
    """Labels from `statistics.classes` on are of classes that the sources lack."""
    prior, known = prior or LabelledPrior(), statistics.classes
    if classes == known and np.all(labels == labels[0]):
        # One class's deviation cannot be told from the site's shift, so its labels do not help.
        return LabelledFit(fit_without_labels(statistics, images), 0)

    # The first model's logits count as further features, with a column for every class.
    width, added, scale = images.whitened.shape[1], classes - known, statistics.logit_scale
    logits = np.pad(scale * statistics.centred(images.logits), [(0, 0), (0, added)])
    rows = np.hstack([images.whitened, logits], dtype=np.float32)
    source = np.hstack([statistics.means, scale * statistics.class_logits], dtype=np.float32)
    source = np.pad(source, (0, added))
    members = (labels == np.arange(classes)[:, None]).astype(np.float32)
    counts, is_known = members.sum(1), np.arange(classes) < known
    observed = members @ rows / counts.clip(1)[:, None]

    contraction = _contraction(statistics, images[labels < known], labels[labels < known])
    offsets, squares = observed - contraction * source, np.square(rows - observed[labels])
    freedom = len(labels) - np.count_nonzero(counts) + _VARIANCE_IMAGES
    noise = (squares[:, :width].sum() + _VARIANCE_IMAGES * statistics.spread) / freedom
    expected_deviation = (prior.deviation + ~is_known) * statistics.separation
    credibility = counts / (counts + noise / expected_deviation)
    votes = credibility * is_known
    shift = votes @ offsets / max(votes.sum(), 1e-30)
    deviations = credibility[:, None] * (offsets - shift)
    means = contraction * source + deviations

    # The class means and the first logits are two views of the sources, and count half each.
    by_means = 0.5 if statistics.means.any(1).all() else 0
    on_features = deviations[:, :width] + by_means * contraction * source[:, :width]
    weight = np.hstack([on_features, np.diag((1 - by_means) * contraction * is_known)])
    some = slice(None, None, -(-len(labels) // _MOST_RESIDUALS))
    residuals = rows[some] - shift - means[labels[some]]
    weight[:, :width] -= _explained(weight, residuals, width, statistics.spread / prior.covariance)
    bias = -np.einsum("cd,cd->c", weight, shift + means / 2)

    logit_noise = squares[:, width:].sum() + _VARIANCE_IMAGES * scale**2 * statistics.logit_spread
    misfit = counts @ np.square(offsets[:, width:]).sum(1) / np.count_nonzero(counts)
    chi_squared = (known - 1) * float(misfit) / max(float(logit_noise) / freedom, 1e-30)
    strength = 1.0 if added else chi_squared**2 / (chi_squared**2 + prior.misfit**2)

    weight, bias = (strength / (contraction * scale) * each for each in (weight, bias))
    on_logits = scale * weight[:, width : width + known]
    mixing = level(on_logits) + (1 - strength) * np.eye(classes, known)
    bias -= on_logits @ statistics.logit_means.mean(0)
    return LabelledFit(Correction(weight[:, :width], mixing, bias), strength)


def cross_validated(
    statistics: SourceStatistics,
    images: SiteImages,
    labels: np.ndarray,
    units: np.ndarray,
    classes: int,
) -> np.ndarray:
    """Each image's logits, from a fit that saw no image of its unit."""
    _, first, codes = np.unique(units, return_index=True, return_inverse=True)
    # Dealt out class by class, so that every fold leaves each class as many images as it can.
    folds = labels[first].argsort(kind="stable").argsort()[codes] % _FOLDS
    logits = np.zeros((len(labels), classes))
    for held in folds == np.unique(folds)[:, None]:
        fit = fit_with_labels(statistics, images[~held], labels[~held], classes)
        logits[held] = images[held].corrected(fit.correction)
    return logits


def _contraction(statistics: SourceStatistics, images: SiteImages, labels: np.ndarray) -> float:
    """The slope of the site's logits on those that their classes had at the sources."""
    if not len(labels):
        return _USUAL_CONTRACTION
    expected = statistics.class_logits[labels]
    expected = expected - expected.mean(0)
    worth = _CONTRACTION_IMAGES * np.square(statistics.class_logits).sum(1).mean() + 1e-30
    products = np.vdot(expected, level(images.logits)) + worth * _USUAL_CONTRACTION
    return max(float(products / (np.vdot(expected, expected) + worth)), _LEAST_CONTRACTION)


def _explained(weight: np.ndarray, residuals: np.ndarray, width: int, ridge: float) -> np.ndarray:
    """The weights that predict, by ridge regression, how the scores vary within a class."""
    features = residuals[:, :width]
    gram = features @ features.T + ridge * np.eye(len(features))
    return np.linalg.solve(gram, residuals @ weight.T).T @ features
