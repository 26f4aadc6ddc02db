"""Adapting without labels: removing the shift that no mix of the classes could explain.

A site's mean differs from the sources' because its images look different, and because its classes
come in other proportions. Only the first may be corrected.
"""

from dataclasses import dataclass

import numpy as np

from unseen.linear.adapting.site import SiteImages, no_correction
from unseen.linear.layers import Correction
from unseen.linear.statistics import SourceStatistics

_MOST_CLASSES = 50


@dataclass(frozen=True)
class UnlabelledPrior:
    """The constants that `benchmarks/adapting.py` chooses."""

    deviation: float = 3.0
    """The variance of a class's own deviation, over that of the shift that all classes share."""
    separation: float = 0.1
    """The variance between classes, over that within them, at which a predicted label is half
    believed."""
    images: float = 50.0
    """How many images with predicted labels a class's mean at the sources is worth."""


def fit_without_labels(
    statistics: SourceStatistics, images: SiteImages, prior: UnlabelledPrior | None = None
) -> Correction:
    prior, unchanged = prior or UnlabelledPrior(), no_correction(statistics)
    classes, mean_logits = statistics.classes, statistics.centred(images.logits).mean(0)
    means, class_logits = _likeliest_classes(statistics, mean_logits)
    distance, noise = _distance_off_the_classes(images.whitened, means, statistics.spread)
    if distance <= noise / len(images):
        return unchanged

    # The further a site is from the sources, the closer together its classes lie.
    contraction = (1 + distance) ** -0.5
    mix = _nearest_mix(contraction * class_logits, mean_logits)
    # Where one of many classes fills the site, most of what is left is that class's own deviation.
    shared = 1 / (1 + prior.deviation * (1 - 2 / classes) * (mix @ mix))
    bias = -shared * (1 - contraction**2) * (mean_logits - contraction * mix @ class_logits)

    # Each class then moves towards the images that it draws, as far as those labels are believable.
    members = ((images.logits + bias).argmax(1) == np.arange(classes)[:, None]).astype(np.float32)
    counts, source = members.sum(1, keepdims=True), contraction * statistics.means
    shares = counts[:, 0] / len(images)
    expected = images.whitened.mean(0) - shares @ source + source
    moves = (members @ images.whitened - counts * expected) / (counts + prior.images * noise)
    separation = np.square(statistics.means).sum(1).mean() / statistics.spread
    evenness = 1 / (classes * shares @ shares)
    belief = evenness * separation**2 / (separation**2 + prior.separation**2)
    weight = belief / statistics.logit_scale * moves
    bias -= np.einsum("cd,cd->c", weight, expected + moves / 2)
    return Correction(weight, unchanged.mixing, bias)


def _likeliest_classes(
    statistics: SourceStatistics, mean_logits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Their whitened means and logits. Any further classes count as one, to bound the time."""
    likely, others = np.split(np.argsort(-mean_logits), [_MOST_CLASSES])
    sets = [*likely[:, None], others] if len(others) else likely[:, None]
    means, logits = (
        np.array([of_each[members].mean(0) for members in sets], float)
        for of_each in (statistics.means, statistics.class_logits)
    )
    return means, logits


def _distance_off_the_classes(
    rows: np.ndarray, means: np.ndarray, spread: float
) -> tuple[float, float]:
    """The squared length of the rows' true mean, and their variance, both as shares of `spread`.

    Both leave out the directions between class means, along which the mix of classes acts.
    """
    _, lengths, axes = np.linalg.svd(means, full_matrices=False)
    axes = axes[lengths > 1e-4 * lengths[0]].astype(np.float32)
    rows = rows - rows @ axes.T @ axes
    noise = float(np.square(rows - rows.mean(0)).sum()) / max(len(rows) - 1, 1) / spread
    return float(np.square(rows.mean(0)).sum()) / spread - noise / len(rows), max(noise, 1e-3)


def _nearest_mix(corners: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The weights, summing to one, that bring the mean of `corners` nearest to `point`."""
    from scipy.optimize import nnls

    heavy = 100 * np.abs(corners).max() + 1e-30  # the weight of the equation for the sum
    system = np.vstack([corners.T, np.full(len(corners), heavy)])
    return nnls(system, np.append(point, heavy), maxiter=100 * len(corners))[0]
