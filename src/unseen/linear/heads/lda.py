from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.learners.options import Uniform, option
from unseen.learners.registry import register
from unseen.linear.head import FrozenSources, Head
from unseen.linear.layers import Linear
from unseen.linear.moments import Moments, Piece

_ROWS_FOR_SCALE = 8192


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

    options: Options

    def solve(self, sources: FrozenSources) -> Linear:
        sample = sources.features(sources.rows[:: -(-len(sources.rows) // _ROWS_FOR_SCALE)])
        centre, variance = sample.mean(0), sample.var(0)
        # The floor keeps a feature that the sources never use from exploding at a new site.
        scale = np.sqrt(variance + 0.01 * variance.mean()).clip(1e-6)

        def standardised() -> Iterator[Piece]:
            return (((x - centre) / scale, labels, w) for x, labels, w in sources.pieces())

        moments = Moments.of(standardised, sources.classes, [slice(None)])
        means, (within,) = moments.means, moments.within
        # The floor serves classes of one image each, which have no spread at all.
        sphere, kept = max(within.trace / len(scale), 1e-3), max(1 - self.options.shrinkage, 1e-9)
        solved = within.solve(means, sphere * self.options.shrinkage / kept) / kept
        return Linear(solved / scale, -(solved * (means / 2 + centre / scale)).sum(1))
