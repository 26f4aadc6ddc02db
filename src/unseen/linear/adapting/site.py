"""A site's images as the fits see them. The fits give a `Correction` on whitened features."""

from dataclasses import dataclass, replace

import numpy as np

from unseen.linear.clusters import unit_rows
from unseen.linear.layers import Correction
from unseen.linear.statistics import FEWEST_IMAGES, SourceStatistics

FEWEST_LABELLED, MOST_LABELLED = FEWEST_IMAGES, 5000
FEWEST_UNLABELLED, MOST_UNLABELLED = 10, 2000
_ANOTHER_SITE, _ANOTHER_KIND = 0.5, 1.4
"""Squared distances between mean whitened features, over the variance within a class."""
_LEAST_COSINE = 0.62
_MOST_CLASSES = 50


@dataclass(frozen=True)
class SiteImages:
    whitened: np.ndarray
    logits: np.ndarray
    """Those of the model as it was trained."""

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: np.ndarray | slice) -> "SiteImages":
        return SiteImages(self.whitened[rows], self.logits[rows])

    def corrected(self, correction: Correction) -> np.ndarray:
        return correction(self.whitened, self.logits)


@dataclass(frozen=True)
class LabelledSite:
    """What an adapted model keeps of the labelled images, so that further ones can join them."""

    hashes: np.ndarray
    centre: np.ndarray
    """Their mean whitened features."""

    def has(self, statistics: SourceStatistics, images: SiteImages) -> bool:
        """Whether these images lie near its own, or much nearer to them than to the sources."""
        offsets = off_the_classes(
            statistics, replace(images, whitened=images.whitened - self.centre)
        )
        by_chance = (_ANOTHER_SITE + 2 / len(self.hashes) + 2 / len(images)) * offsets.var(0).sum()
        from_sources = np.square(off_the_classes(statistics, images).mean(0)).sum()
        return bool(np.square(offsets.mean(0)).sum() <= max(by_chance, from_sources / 4))

    def joined(self, other: "LabelledSite") -> "LabelledSite":
        sizes = len(self.hashes), len(other.hashes)
        centre = np.average([self.centre, other.centre], axis=0, weights=sizes)
        return LabelledSite(np.union1d(self.hashes, other.hashes), centre.astype(np.float32))


def is_another_kind(
    statistics: SourceStatistics, features: np.ndarray, unfamiliar: np.ndarray
) -> bool:
    """Whether most are unfamiliar, and their mean is further from the sources' than a site's is."""
    mean = features.mean(0, keepdims=True)
    distance = np.square(statistics.whiten(mean)).sum() / statistics.spread
    cosine = np.vdot(unit_rows(mean), unit_rows(statistics.centre[None]))
    return bool(are_most(unfamiliar) and distance > _ANOTHER_KIND and cosine < _LEAST_COSINE)


def are_most(unfamiliar: np.ndarray) -> bool:
    """If so, that is how the site looks. Otherwise they are strays, which may be anything."""
    return 2 * int(unfamiliar.sum()) > len(unfamiliar)


def off_the_classes(statistics: SourceStatistics, images: SiteImages) -> np.ndarray:
    """The whitened features, less the directions along which a change of the class mix acts."""
    likeliest = np.argsort(-statistics.centred(images.logits).mean(0))
    # Any further classes count as one, to bound the time.
    likely, others = np.split(statistics.means[likeliest], [_MOST_CLASSES])
    means = np.vstack([likely, others.sum(0)], dtype=float)
    lengths, axes = np.linalg.eigh(means @ means.T)
    kept = lengths > 1e-8 * lengths[-1]
    axes = ((axes[:, kept] / np.sqrt(lengths[kept])).T @ means).astype(np.float32)
    return images.whitened - images.whitened @ axes.T @ axes


def no_correction(statistics: SourceStatistics) -> Correction:
    classes = statistics.classes
    return Correction(np.zeros_like(statistics.means), np.eye(classes), np.zeros(classes))


def on_raw_features(correction: Correction, statistics: SourceStatistics) -> Correction:
    """The same correction, for features as the model gives them."""
    weight = statistics.whitener(correction.weight)
    bias = correction.bias - weight @ statistics.centre.astype(float)
    return Correction(weight, correction.mixing.astype(np.float32), bias.astype(np.float32))
