"""What a model keeps of its sources, so that it can be adapted without them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from unseen.deep.randomness import seeded
from unseen.deep.tensor_files import load_state, save_state
from unseen.support.files import require_format

FORMAT = 1
STATISTICS_FILE = "statistics.safetensors"
_DIRECTIONS = 64
_RIDGE = 0.01
"""Added to each variance, as a share of their sum. So lesser directions need not be kept."""


@dataclass(frozen=True)
class Whitener:
    """Discounts, in each part of the features, the directions that vary most within a class."""

    directions: list[Tensor]
    """Orthogonal columns, whose squared lengths are the shares to take away."""
    scales: list[float]

    @classmethod
    def fit(cls, residuals: Tensor, floor: Tensor, parts: Sequence[slice], rank: int) -> "Whitener":
        """`residuals` are scaled so that their products sum to the covariance."""
        directions, scales = [], []
        for part in parts:
            rows = residuals[:, part]
            ridge = _RIDGE * max(rows.square().sum().item(), floor[part].sum().item(), 1e-12)
            with seeded(rows.device, "whitener"):
                _, lengths, axes = torch.svd_lowrank(rows, min(rank + 16, *rows.shape))
            taken = 1 - (ridge / (lengths.square() + ridge)).sqrt()
            directions.append((axes * taken.clamp_min(0).sqrt())[:, :rank].half())
            scales.append(ridge**-0.5)
        return cls(directions, scales)

    def __call__(self, rows: Tensor) -> Tensor:
        """The map is symmetric, so it also turns weights on its output into those on its input."""
        parts = rows.split([len(axes) for axes in self.directions], dim=1)
        each = zip(parts, (axes.float() for axes in self.directions), self.scales, strict=True)
        return torch.cat([scale * (part - part @ axes @ axes.T) for part, axes, scale in each], 1)


@dataclass(frozen=True)
class Statistics:
    """Of the features and the logits, with every class weighing the same."""

    centre: Tensor
    whitener: Whitener
    means: Tensor
    """Each class's, whitened."""
    spread: float
    """The whitened variance within a class, summed over the features."""
    logit_means: Tensor
    logit_covariance: Tensor
    """Within a class."""
    logit_scale: float
    """What brings the logits nearest to those of `discriminant`."""

    @classmethod
    def fit(
        cls,
        features: Tensor,
        logits: Tensor,
        members: Tensor,
        parts: Sequence[slice],
        rank: int = _DIRECTIONS,
    ) -> "Statistics":
        """`members` holds each image's weight in each class."""
        members = members.float() / members.sum(0).clamp_min(1e-30).float()
        labels, roots = members.argmax(1), (members.sum(1, keepdim=True) / members.shape[1]).sqrt()
        means, logits = members.T @ features, level(logits)
        centre, logit_means = means.mean(0), members.T @ logits
        residuals, strays = features - means[labels], (logits - logit_means[labels]) * roots
        # The floor serves classes of one image each, which have no spread at all.
        whitener = Whitener.fit(residuals * roots, 1e-3 * means.var(0), parts, rank)
        rows, means = whitener(features - centre), whitener(means - centre)
        spread = ((rows - means[labels]) * roots).square().sum().item()
        own, ours = (logits - logit_means.mean(0)) * roots, rows @ means.T * roots
        scale = ((own * ours).sum() / own.square().sum().clamp_min(1e-24)).clamp_min(1e-6).item()
        return cls(centre, whitener, means, max(spread, 1), logit_means, strays.T @ strays, scale)

    @property
    def classes(self) -> int:
        return len(self.means)

    @cached_property
    def separation(self) -> float:
        """The whitened variance between classes."""
        return max(self.means.square().sum().item() / max(self.classes - 1, 1), 1e-6)

    @cached_property
    def class_axes(self) -> Tensor:
        """Orthonormal rows that span all that a change of the class mix can move."""
        return torch.linalg.svd(self.means, full_matrices=False).Vh[: self.classes - 1]

    def whiten(self, features: Tensor) -> Tensor:
        return self.whitener(features.float() - self.centre)

    def off_the_classes(self, rows: Tensor) -> Tensor:
        return rows - rows @ self.class_axes.T @ self.class_axes

    def discriminant(self, rows: Tensor) -> Tensor:
        """The logits of the nearest class mean, for whitened rows."""
        return rows @ self.means.T - self.means.square().sum(1) / 2

    def save(self, folder: Path) -> None:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        state |= {"format": FORMAT, "whitener": vars(self.whitener)}
        save_state(folder / STATISTICS_FILE, state)

    @classmethod
    def load(cls, folder: Path) -> "Statistics | None":
        """None for a model of 0.1.0, which kept none."""
        if not (path := folder / STATISTICS_FILE).exists():
            return None
        state = load_state(path)
        require_format(path, state.pop("format"), FORMAT)
        return cls(**state | {"whitener": Whitener(**state["whitener"])})


def level(logits: Tensor) -> Tensor:
    """Without what all classes share, which decides nothing."""
    return logits - logits.mean(-1, keepdim=True)
