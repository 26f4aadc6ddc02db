"""Adapting without labels: removing part of the site's shift, and following its clusters.

A site's mean logits differ from the sources' because its images look different, and because its
classes come in other proportions. Only the first may be corrected, and nothing tells them wholly
apart. Removing a part of the difference gains in proportion to it if the site's look is the cause,
and loses in proportion to its square if the class mix is. So only a part is removed.
"""

from dataclasses import dataclass

import numpy as np

from unseen.linear.adapting.site import SiteImages, no_correction, off_the_classes
from unseen.linear.layers import Correction
from unseen.linear.statistics import SourceStatistics

_USUAL_DISTANCE = 0.5
"""A site at this distance from the sources gets half of the most correction."""
_CLASS_IMAGES = 15
"""How many images with predicted labels a class's mean at the sources is worth."""
_ROUNDS = 3


@dataclass(frozen=True)
class UnlabelledPrior:
    """The constants that `benchmarks/adapting.py` chooses."""

    most: float = 0.3
    """The share of the difference in mean logits that is removed at a very distant site."""
    deviation: float = 3
    """The variance of a class's own deviation, over that of the shift that all classes share."""
    separation: float = 0.1
    """The variance between classes, over that within them, at which predicted labels count half."""


def fit_without_labels(
    statistics: SourceStatistics, images: SiteImages, prior: UnlabelledPrior | None = None
) -> Correction:
    prior, unchanged = prior or UnlabelledPrior(), no_correction(statistics)
    classes, across = statistics.classes, off_the_classes(statistics, images)
    noise = max(float(across.var(0).sum()) / statistics.spread, 1e-3)
    by_chance = noise / max(len(images) - 1, 1)
    distance = float(np.square(across.mean(0)).sum()) / statistics.spread - by_chance
    if distance <= by_chance:
        return unchanged

    # Where one of many classes fills the site, most of the difference is that class's own.
    shares = np.bincount(images.logits.argmax(1)) / len(images)
    removed = prior.most * distance / (distance + _USUAL_DISTANCE)
    removed /= 1 + prior.deviation * (1 - 2 / classes) * float(shares @ shares)
    shift = -removed * statistics.centred(images.logits).mean(0)

    # Each class then moves towards the images that it draws, as far as those labels are believable.
    # The further a site is from the sources, the closer together its classes lie.
    source = (1 + distance) ** -0.5 * statistics.means
    separation = np.square(statistics.means).sum(1).mean() / statistics.spread
    belief = separation**2 / (separation**2 + prior.separation**2) / statistics.logit_scale
    weight, bias = unchanged.weight, shift
    for _ in range(_ROUNDS):
        called = (images.logits + images.whitened @ weight.T + bias).argmax(1)
        members = (called == np.arange(classes)[:, None]).astype(np.float32)
        counts, shares = members.sum(1, keepdims=True), members.mean(1)
        expected = images.whitened.mean(0) - shares @ source + source
        moves = (members @ images.whitened - counts * expected) / (counts + _CLASS_IMAGES * noise)
        evenness = 1 / (classes * shares @ shares)
        weight = belief * evenness**2 * moves
        bias = shift - np.einsum("cd,cd->c", weight, expected + moves / 2)
    return Correction(weight, unchanged.mixing, bias)
