from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.deep.core import FrozenSources, Head, Uniform, option, register
from unseen.learners.settings import Settings
from unseen.linear.heads.parts.moments import Moments, weighted_pieces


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
        asked, width = self._copies(sources.task.settings), len(sources.scale)
        pieces = weighted_pieces(sources, asked.copies, asked.copies_share)
        moments = Moments.of(pieces, len(sources.task.classes), [slice(0, width)])
        means, (within,) = moments.means, moments.within
        # The floor serves classes of one image each, which have no spread at all.
        sphere = torch.eye(width, dtype=torch.float64) * within.diagonal().mean().clamp_min(1e-3)
        solved = torch.linalg.solve(within.lerp(sphere, self.options.shrinkage), means.T).T
        return solved, -(solved * means).sum(1) / 2

    def copies_wanted(self, settings: Settings) -> int:
        return self._copies(settings).copies

    def _copies(self, settings: Settings) -> Options | Settings:
        return self.options if self.options.copies else settings
