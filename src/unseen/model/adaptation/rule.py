"""A site's images as a fit sees them, and the linear rule that it gives."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.model.adaptation.statistics import Statistics, level
from unseen.model.corrected import Correction

_SHARPNESS = 4


@dataclass(frozen=True)
class Points:
    rows: Tensor
    """Whitened features."""
    logits: Tensor
    """Those of the model as it was trained."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | Tensor) -> "Points":
        return Points(self.rows[chosen], self.logits[chosen])


@dataclass(frozen=True)
class Rule:
    weight: Tensor
    """Classes × whitened features."""
    kept: float
    """The weight of the first model's logits."""
    bias: Tensor

    @classmethod
    def unchanged(cls, statistics: Statistics) -> "Rule":
        return cls(torch.zeros_like(statistics.means), 1, torch.zeros(statistics.classes))

    def __call__(self, points: Points) -> Tensor:
        first = F.pad(level(points.logits), (0, len(self.bias) - points.logits.shape[1]))
        return points.rows @ self.weight.T + self.kept * first + self.bias

    def correction(self, statistics: Statistics) -> Correction:
        """The same rule, on features as the model gives them."""
        weight, known = statistics.whitener(self.weight), statistics.classes
        mixing = F.pad(level(torch.eye(known)), (0, 0, 0, len(self.bias) - known))
        return Correction(statistics.centre, weight, self.kept * mixing, self.bias)


def guessed_members(logits: Tensor, mix: Tensor | None = None) -> Tensor:
    """Each image's share in each class. Logits at a new site have no scale to be trusted."""
    scaled = _SHARPNESS * logits / level(logits).square().mean().sqrt().clamp_min(1e-12)
    return (scaled if mix is None else scaled + mix.clamp_min(1e-9).log()).softmax(1)
