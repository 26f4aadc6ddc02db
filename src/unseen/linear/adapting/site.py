"""A site's images as the fits see them. The fits give a `Correction` on whitened features."""

from dataclasses import dataclass

import numpy as np

from unseen.linear.layers import Correction
from unseen.linear.statistics import FEWEST_IMAGES, SourceStatistics

FEWEST_LABELLED, MOST_LABELLED = FEWEST_IMAGES, 5000
FEWEST_UNLABELLED, MOST_UNLABELLED = 10, 2000
MOST_UNFAMILIAR = 0.5
"""A larger share of unfamiliar images is taken to mean another kind of image, not another site."""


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


def no_correction(statistics: SourceStatistics) -> Correction:
    classes = statistics.classes
    return Correction(np.zeros_like(statistics.means), np.eye(classes), np.zeros(classes))


def on_raw_features(correction: Correction, statistics: SourceStatistics) -> Correction:
    """The same correction, for features as the model gives them."""
    weight = statistics.whitener(correction.weight)
    bias = correction.bias - weight @ statistics.centre.astype(float)
    return Correction(weight, correction.mixing.astype(np.float32), bias.astype(np.float32))
