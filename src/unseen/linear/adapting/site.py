"""A site's images as the fits see them. The fits give a `Correction` on whitened features."""

from dataclasses import dataclass

import numpy as np

from unseen.linear.layers import Correction
from unseen.linear.statistics import FEWEST_IMAGES, SourceStatistics

FEWEST_LABELLED, MOST_LABELLED = FEWEST_IMAGES, 5000
FEWEST_UNLABELLED, MOST_UNLABELLED = 10, 2000
MOST_UNFAMILIAR = 0.5
_FURTHEST = 1.4
"""The squared distance of a site's mean from the sources', over the variance within a class."""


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


def is_another_kind(
    statistics: SourceStatistics, features: np.ndarray, unfamiliar: np.ndarray
) -> bool:
    """Whether images are further from the sources than one site usually is from another."""
    distance = np.square(statistics.whiten(features.mean(0, keepdims=True))).sum()
    return bool(unfamiliar.mean() > MOST_UNFAMILIAR and distance > _FURTHEST * statistics.spread)


def no_correction(statistics: SourceStatistics) -> Correction:
    classes = statistics.classes
    return Correction(np.zeros_like(statistics.means), np.eye(classes), np.zeros(classes))


def on_raw_features(correction: Correction, statistics: SourceStatistics) -> Correction:
    """The same correction, for features as the model gives them."""
    weight = statistics.whitener(correction.weight)
    bias = correction.bias - weight @ statistics.centre.astype(float)
    return Correction(weight, correction.mixing.astype(np.float32), bias.astype(np.float32))
