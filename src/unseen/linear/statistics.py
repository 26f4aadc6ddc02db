"""What a model keeps of its sources, so that it can be adapted without them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseen.linear.moments import Moments, equal_cells

FEWEST_IMAGES = 5
"""A model goes to other organisations, so it keeps no average over fewer images."""
_DIRECTIONS = 64
_RIDGE = 0.01
"""Added to each variance, as a share of their sum. So lesser directions need not be kept."""
_TINY = 1e-12


@dataclass(frozen=True)
class Whitener:
    """Discounts, in each part of the features, the directions that vary most within a class."""

    directions: list[np.ndarray]
    """Orthogonal columns, whose squared lengths are the shares to take away."""
    scales: list[float]

    @classmethod
    def fit(cls, moments: Moments, parts: Sequence[slice], rank: int) -> "Whitener":
        directions, scales = [], []
        for within, part in zip(moments.within, parts, strict=True):
            # Classes of one image each have no variance of their own.
            floor = 1e-3 * float(moments.means[:, part].var(0).sum())
            ridge = _RIDGE * max(within.trace, floor, _TINY)
            variances, axes = within.principal(rank)
            taken = 1 - np.sqrt(ridge / (variances + ridge))
            directions.append((axes.T * np.sqrt(taken)).astype(np.float16))
            scales.append(ridge**-0.5)
        return cls(directions, scales)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The map is symmetric, so it also turns weights on its output into those on its input."""
        starts = np.cumsum([len(axes) for axes in self.directions])[:-1]
        parts = np.split(rows.astype(np.float32), starts, axis=1)
        axes = (each.astype(np.float32) for each in self.directions)
        each = zip(parts, axes, self.scales, strict=True)
        return np.hstack([scale * (part - part @ axes @ axes.T) for part, axes, scale in each])


@dataclass(frozen=True)
class SourceStatistics:
    """Of the features and the logits, with every class weighing the same."""

    centre: np.ndarray
    whitener: Whitener
    means: np.ndarray
    """Each class's, whitened. A class with too few images has zeros."""
    spread: float
    """The whitened variance within a class, summed over the features."""
    logit_means: np.ndarray
    """Each class's. A class with too few images has those of an average class."""
    logit_spread: float
    """The variance within a class, summed over the logits."""
    logit_scale: float
    """What brings the logits nearest to the products of whitened features and class means."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        logits: np.ndarray,
        labels: np.ndarray,
        domains: np.ndarray,
        parts: Sequence[slice],
    ) -> "SourceStatistics":
        classes, logits = logits.shape[1], level(logits)
        present, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
        weights, is_common = equal_cells(codes, domains), counts >= FEWEST_IMAGES
        moments = Moments.of(lambda: [(features, codes, weights)], len(present), parts)
        whitener = Whitener.fit(moments, parts, min(_DIRECTIONS, len(labels) // FEWEST_IMAGES))
        # The mean of all the class means would give away the one that is withheld.
        centre = moments.means[is_common if is_common.any() else slice(None)].mean(0)
        centre = centre.astype(np.float32) * (len(labels) >= FEWEST_IMAGES)
        rows, means = whitener(features - centre), whitener(moments.means - centre)
        logit_means = np.zeros((len(present), classes))
        np.add.at(logit_means, codes, weights[:, None] * logits)

        def mean_product(left: np.ndarray, right: np.ndarray) -> float:
            return float(np.average(np.einsum("ij,ij->i", left, right), weights=weights))

        residuals, logit_residuals = rows - means[codes], logits - logit_means[codes]
        centred = logits - logit_means.mean(0)
        scale = mean_product(centred[:, present], level(rows @ means.T))
        scale /= max(mean_product(centred, centred), _TINY)

        own = (logit_means - logit_means.mean(0))[np.arange(len(present)), present].mean()
        kept_logits = logit_means.mean(0) + level(np.eye(classes)) * own * classes / (classes - 1)
        kept_logits[present[is_common]] = logit_means[is_common]
        kept_means = np.zeros((classes, features.shape[1]), np.float32)
        kept_means[present[is_common]] = means[is_common]
        return cls(
            centre,
            whitener,
            kept_means,
            max(mean_product(residuals, residuals), 1),
            kept_logits.astype(np.float32),
            mean_product(logit_residuals, logit_residuals),
            max(scale, 1e-6),
        )

    @property
    def classes(self) -> int:
        return len(self.means)

    @property
    def class_logits(self) -> np.ndarray:
        """`logit_means`, measured from their centre."""
        return self.logit_means - self.logit_means.mean(0)

    @property
    def separation(self) -> float:
        """The whitened variance between classes. The logits give it even without the means."""
        return max(self.logit_scale * float(np.trace(self.class_logits)) / (self.classes - 1), 1e-6)

    def whiten(self, features: np.ndarray) -> np.ndarray:
        return self.whitener(features - self.centre)

    def centred(self, logits: np.ndarray) -> np.ndarray:
        return level(logits) - self.logit_means.mean(0)


def level(logits: np.ndarray) -> np.ndarray:
    """Without what all classes share, which decides nothing."""
    return logits - logits.mean(-1, keepdims=True)
