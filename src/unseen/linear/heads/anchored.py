from dataclasses import dataclass
from functools import partial

import numpy as np

from unseen.learners.options import LogUniform, Uniform, option
from unseen.learners.registry import register
from unseen.linear.head import FrozenSources, Head
from unseen.linear.layers import Linear
from unseen.linear.moments import Moments, Precision
from unseen.linear.regression import averaged_ridges
from unseen.linear.site_offsets import FilledCells, with_offsets_as_noise


@register
class Anchored(Head):
    """A discriminant or a ridge regression for each part of the features, drawn to the names.

    Each part fails at a new site in its own way, so their sum is steadier than one discriminant
    over all of them. The names know no site, and count as far as they are right on the sources.
    Where a class comes from only some of the sites, those sites' offsets are taken off its mean,
    and the discriminant is turned away from them.
    """

    name = "anchored"
    paper = "None of its own. It builds on Friedman, Regularized Discriminant Analysis, JASA 1989"

    @dataclass(frozen=True)
    class Options:
        ridge: float = option(
            0.01,
            "Added to each variance, as a share of their sum",
            LogUniform(1e-3, 0.1),
            least=1e-6,
        )
        names: float = option(1.5, "Weight of class names that are always right", Uniform(0, 3))
        own: float = option(0.2, "With several backbones, the weight of each one's own output")
        sites: float = option(
            1.0, "Where sites lack classes, how firmly their offsets are removed; 0 keeps them"
        )

    options: Options
    any_target = True

    @property
    def reads_names(self) -> bool:
        return bool(self.options.names)

    def regress(self, sources: FrozenSources) -> Linear:
        return averaged_ridges(sources, self.options.ridge, self.options.names)

    def solve(self, sources: FrozenSources) -> Linear:
        # Not standardised, which would raise the features that the backbone hardly uses.
        moments = Moments.of(sources.pieces, sources.classes, sources.parts)
        cells = FilledCells.if_incomplete(sources) if self.options.sites else None
        means, weight = moments.means.copy(), np.zeros_like(moments.means)
        for within, part in zip(moments.within, sources.parts, strict=True):
            # The floor serves classes of one image each, which have no spread at all.
            spread = max(within.trace, 1e-3 * means[:, part].var(0).sum() + 1e-12)
            precision: Precision = partial(within.solve, ridge=self.options.ridge * spread)
            if cells:
                means[:, part] = cells.class_means(part, precision, self.options.sites)
                offsets = moments.means[:, part] - means[:, part]
                precision = with_offsets_as_noise(precision, offsets)
            weight[:, part] = precision(means[:, part] - means[:, part].mean(0))
        for part in sources.own:  # it describes the whole image, and so carries most of its site
            weight[:, part] *= self.options.own
        middles = (means + means.mean(0)) / 2
        head = learned = Linear(weight, -(weight * middles).sum(1))
        for anchors in sources.anchors:
            weight = np.zeros_like(learned.weight)
            weight[:, anchors.columns] = anchors.directions
            named = Linear(weight, -weight @ moments.means.mean(0))
            share = self.options.names * _earned_weight(sources, named, learned)
            head = Linear(head.weight + share * named.weight, head.bias + share * named.bias)
        return head


def _earned_weight(sources: FrozenSources, named: Linear, learned: Linear) -> float:
    """How far the names beat chance on the sources, in units that make both heads as loud."""
    classes, heads = sources.classes, (named.in_float32(), learned.in_float32())
    recalls, spreads = np.zeros(classes), np.zeros(2)
    for features, labels, weights in sources.pieces(with_copies=False):
        logits = np.stack([head(features) for head in heads])
        recalls += np.bincount(labels, weights * (logits[0].argmax(1) == labels), classes)
        spreads += logits.var(2) @ weights
    above_chance = (recalls * classes - 1) / (classes - 1)
    # Names that find every class, and not only most, are trusted three times as much.
    trust = max(above_chance.mean(), 0) + 2 * max(above_chance.min(), 0) ** 4
    return float(trust / 3 * np.sqrt(spreads[1] / max(spreads[0], 1e-24)))
