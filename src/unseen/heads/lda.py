from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unseen.core import FrozenSources, Head, Uniform, option, register

_ROWS_AT_ONCE = 2048


@register
class Lda(Head):
    """A linear discriminant on frozen features, which discounts whatever varies within a class.

    Differences between sites are part of that variation. Restyled copies add changes of colour,
    scale and sharpness to it, so that even one source shows which directions not to trust.
    """

    name = "lda"
    paper = "Friedman, Regularized Discriminant Analysis, JASA 1989"

    @dataclass(frozen=True)
    class Options:
        shrinkage: float = option(
            0.6,
            "How far the covariance is pulled to a sphere",
            Uniform(0.05, 0.9),
            least=1e-4,
            most=1,
        )
        copies: int = option(0, "Restyled copies for lda alone, in place of the setting `copies`")
        copies_share: float = option(0.9, "Those copies' share of the weight", most=0.99)

    options: Options

    def solve(self, sources: FrozenSources) -> tuple[Tensor, Tensor]:
        classes, width = len(sources.task.classes), sources.features(np.arange(1)).shape[1]
        sums = torch.zeros(classes, width, dtype=torch.float64)
        mass = torch.zeros(classes, dtype=torch.float64)
        second_moment = torch.zeros(width, width, dtype=torch.float64)
        for features, labels, weights in self._weighted_pieces(sources):
            weight = torch.from_numpy(weights)
            weighted = features * weight.float()[:, None]
            second_moment += weighted.T @ features
            sums.index_add_(0, torch.from_numpy(labels), weighted.double())
            mass.index_add_(0, torch.from_numpy(labels), weight)
        means = sums / mass[:, None]
        within = (second_moment - means.T @ sums) / mass.sum()
        # The floor serves classes of one image each, which have no spread at all.
        sphere = torch.eye(width, dtype=torch.float64) * within.diagonal().mean().clamp_min(1e-3)
        solved = torch.linalg.solve(within.lerp(sphere, self.options.shrinkage), means.T).T
        return solved, -(solved * means).sum(1) / 2

    def _weighted_pieces(
        self, sources: FrozenSources
    ) -> Iterator[tuple[Tensor, np.ndarray, np.ndarray]]:
        asked = self.options if self.options.copies else sources.task.settings
        share = asked.copies_share if asked.copies else 0
        weights = (1 - share) * equal_cells(sources.labels, sources.domains)
        for start in range(0, len(sources), _ROWS_AT_ONCE):
            rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(sources)))
            yield sources.features(rows), sources.labels[rows], weights[rows]
        if share:
            rows, features = sources.restyled(asked.copies)
            labels = sources.labels[rows]
            yield features, labels, share * equal_cells(labels, sources.domains[rows])


def equal_cells(labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """Weights that sum to one for each class, shared equally by the domains that have it."""
    cells = labels * (domains.max(initial=0) + 1) + domains
    weights = 1 / np.bincount(cells)[cells]
    return weights / np.bincount(labels, weights)[labels]
