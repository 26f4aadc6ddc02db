"""What a model keeps of its sources, so that it can be adapted without them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_DIRECTIONS = 64
_RIDGE = 0.01
"""Added to each variance, as a share of their sum. So lesser directions need not be kept."""


@dataclass(frozen=True)
class Whitener:
    """Discounts, in each part of the features, the directions that vary most within a class."""

    directions: list[np.ndarray]
    """Orthogonal columns, whose squared lengths are the shares to take away."""
    scales: list[float]

    @classmethod
    def fit(cls, covariances: Sequence[np.ndarray], rank: int) -> "Whitener":
        directions, scales = [], []
        for covariance in covariances:
            ridge = _RIDGE * max(float(np.trace(covariance)), 1e-12)
            variances, axes = np.linalg.eigh(covariance)
            taken = 1 - np.sqrt(ridge / (variances.clip(0) + ridge))
            directions.append((axes * np.sqrt(taken))[:, ::-1][:, :rank].astype(np.float16))
            scales.append(ridge**-0.5)
        return cls(directions, scales)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """The map is symmetric, so it also turns weights on its output into those on its input."""
        parts = np.split(rows, np.cumsum([len(axes) for axes in self.directions])[:-1], axis=1)
        axes = (each.astype(np.float32) for each in self.directions)
        each = zip(parts, axes, self.scales, strict=True)
        return np.hstack([scale * (part - part @ axes @ axes.T) for part, axes, scale in each])


@dataclass(frozen=True)
class SourceStatistics:
    """Of the features and the logits, with every class weighing the same."""

    centre: np.ndarray
    whitener: Whitener
    means: np.ndarray
    """Each class's, whitened."""
    spread: float
    """The whitened variance within a class, summed over the features."""
    logit_means: np.ndarray
    logit_covariance: np.ndarray
    """Within a class."""
    logit_scale: float
    """What brings the logits nearest to those of the nearest whitened class mean."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        logits: np.ndarray,
        labels: np.ndarray,
        domains: np.ndarray,
        parts: Sequence[slice],
    ) -> "SourceStatistics":
        classes, cells = logits.shape[1], labels * (domains.max() + 1) + domains
        weights = 1 / np.bincount(cells)[cells]
        weights /= np.bincount(labels, weights)[labels]
        members = (np.eye(classes)[labels] * weights[:, None]).astype(np.float32)
        roots, logits = np.sqrt(weights / classes)[:, None].astype(np.float32), level(logits)
        means, logit_means = members.T @ features, members.T @ logits
        centre = means.mean(0)
        residuals, strays = (
            (features - means[labels]) * roots,
            (logits - logit_means[labels]) * roots,
        )
        whitener = Whitener.fit([residuals[:, p].T @ residuals[:, p] for p in parts], _DIRECTIONS)
        rows, means = whitener(features - centre), whitener(means - centre)
        spread = float(np.square(whitener(residuals)).sum())
        own, ours = (logits - logit_means.mean(0)) * roots, rows @ means.T * roots
        scale = max(float((own * ours).sum() / max(np.square(own).sum(), 1e-24)), 1e-6)
        return cls(centre, whitener, means, max(spread, 1), logit_means, strays.T @ strays, scale)

    def whiten(self, features: np.ndarray) -> np.ndarray:
        return self.whitener(features - self.centre)


def level(logits: np.ndarray) -> np.ndarray:
    """Without what all classes share, which decides nothing."""
    return logits - logits.mean(-1, keepdims=True)
