"""Adapting with labels: a linear discriminant whose prior is the sources.

A class's mean at the site is modelled as `contraction` times its mean at the sources, plus a shift
that all classes share, plus a deviation of its own. The result is blended with the first model,
by how clearly the labels show that the first model does not fit. See `docs/adapting.md`.
"""

from dataclasses import dataclass

import numpy as np

from unseen.linear.adapting.site import SiteImages
from unseen.linear.adapting.unlabelled import fit_without_labels
from unseen.linear.layers import Correction
from unseen.linear.statistics import SourceStatistics, level

_USUAL_CONTRACTION, _CONTRACTION_IMAGES = 0.6, 10
"""The prior for the contraction, and how many images it is worth."""
_LEAST_CONTRACTION = 0.1
_VARIANCE_IMAGES = 2
"""What the sources' variances are worth, so that one image for each class gives an estimate."""
_SHIFT_IMAGES = 4
"""Images differ in how much of the site's look they have, so the shift counts as a residual."""
_LABELS_FOR_MISFIT = 100
"""This many labels add one to the misfit: with thousands, the sources have nothing to add."""
_MOST_RESIDUALS = 500
_FOLDS = 10


@dataclass(frozen=True)
class LabelledPrior:
    """The constants that `benchmarks/adapting.py` chooses."""

    images: float = 5
    """With this many labels, a class's weights move half of the way to its images."""
    misfit: float = 5
    """The misfit at which the site's discriminant and the first model weigh the same."""


@dataclass(frozen=True)
class LabelledFit:
    correction: Correction
    strength: float
    """The weight of the site's discriminant. The first model has the rest."""


@dataclass(frozen=True)
class _SiteClasses:
    """What the labels say of each class. Columns are the whitened features, then the logits."""

    contraction: float
    carried: np.ndarray
    """The sources' class means, contracted."""
    shift: np.ndarray
    deviations: np.ndarray
    """As observed, so with the noise of a few images."""
    means: np.ndarray
    """The posterior means, measured from the shift."""
    residuals: np.ndarray
    misfit: float
    """A chi-squared statistic: how far the classes' logits are from where the sources put them."""


def fit_with_labels(
    statistics: SourceStatistics,
    images: SiteImages,
    labels: np.ndarray,
    classes: int,
    prior: LabelledPrior | None = None,
) -> LabelledFit:
    """Labels from `statistics.classes` on are of classes that the sources lack."""
    prior, known, width = prior or LabelledPrior(), statistics.classes, images.whitened.shape[1]
    if classes == known and np.all(labels == labels[0]):
        # One class's deviation cannot be told from the site's shift, so its labels do not help.
        return LabelledFit(fit_without_labels(statistics, images), 0)
    site = _site_classes(statistics, images, labels, classes)
    counts = np.bincount(labels, minlength=classes)[:, None]

    # The class means and the first logits are two views of the sources, and count half each.
    by_means = 0.5 if statistics.means.any(1).all() else 0
    weight = by_means * site.carried + counts / (counts + prior.images) * site.deviations
    weight[:, width:] = (1 - by_means) * site.contraction * np.eye(classes, known)
    residuals = np.vstack([site.residuals, _SHIFT_IMAGES**0.5 * site.shift])
    weight[:, :width] -= _explained(weight, residuals, width, statistics.spread)
    bias = -np.einsum("cd,cd->c", weight, site.shift + site.means / 2)

    misfit = site.misfit + len(labels) / _LABELS_FOR_MISFIT
    strength = 1.0 if classes > known else misfit**2 / (misfit**2 + prior.misfit**2)
    scale = statistics.logit_scale
    weight, bias = (strength / (site.contraction * scale) * each for each in (weight, bias))
    on_logits = scale * weight[:, width:]
    mixing = level(on_logits) + (1 - strength) * np.eye(classes, known)
    bias -= on_logits @ statistics.logit_means.mean(0)
    return LabelledFit(Correction(weight[:, :width], mixing, bias), strength)


def _site_classes(
    statistics: SourceStatistics, images: SiteImages, labels: np.ndarray, classes: int
) -> _SiteClasses:
    """A one-way analysis of variance with random effects."""
    known, width, scale = statistics.classes, images.whitened.shape[1], statistics.logit_scale
    rows = np.hstack([images.whitened, scale * statistics.centred(images.logits)], dtype=np.float32)
    source = np.zeros((classes, rows.shape[1]), np.float32)
    source[:known] = np.hstack([statistics.means, scale * statistics.class_logits])
    members = (labels == np.arange(classes)[:, None]).astype(np.float32)
    counts, is_known = members.sum(1), np.arange(classes) < known
    observed, present = members @ rows / counts.clip(1)[:, None], np.count_nonzero(counts)
    contraction = _contraction(statistics, images[labels < known], labels[labels < known])
    offsets, squares = observed - contraction * source, np.square(rows - observed[labels])

    freedom = len(labels) - present + _VARIANCE_IMAGES
    noise = (squares[:, :width].sum() + _VARIANCE_IMAGES * statistics.spread) / freedom
    apart = np.square(offsets - counts @ offsets / len(labels))[:, :width].sum(1)
    between = max(counts @ apart - (present - 1) * noise, 0)
    between += _VARIANCE_IMAGES * statistics.separation
    between /= len(labels) - counts @ counts / len(labels) + _VARIANCE_IMAGES
    credibility = counts / (counts + noise / between)
    votes = credibility * is_known
    shift = votes @ offsets / max(votes.sum(), 1e-30)
    means = contraction * source + credibility[:, None] * (offsets - shift)

    logit_noise = squares[:, width:].sum() + _VARIANCE_IMAGES * scale**2 * statistics.logit_spread
    misfit = (known - 1) * float(counts @ np.square(offsets[:, width:]).sum(1)) / present
    some = slice(None, None, -(-len(labels) // _MOST_RESIDUALS))
    return _SiteClasses(
        contraction=contraction,
        carried=contraction * source,
        shift=shift,
        deviations=offsets - shift,
        means=means,
        residuals=rows[some] - shift - means[labels[some]],
        misfit=misfit / max(float(logit_noise) / freedom, 1e-30),
    )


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
