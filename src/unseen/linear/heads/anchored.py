from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unseen.learners.options import LogUniform, Uniform, option
from unseen.learners.registry import register
from unseen.linear.head import FrozenSources, Head
from unseen.linear.layers import Linear
from unseen.linear.moments import Moments
from unseen.linear.regression import averaged_ridges
from unseen.linear.site_offsets import FilledCells


@register
class Anchored(Head):
    """A discriminant or a ridge regression for each part of the features, drawn to the names.

    Each part fails at a new site in its own way, so their sum is steadier than one discriminant
    over all of them. The names know no site, and count as far as they are right on the sources.
    Where a class comes from only some of the sites, those sites' offsets are taken off its mean.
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
            3.0, "Where sites lack classes, how firmly their offsets are removed; 0 keeps them"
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
        centre, ridge = moments.means.mean(0), self.options.ridge
        if self.options.sites and (cells := FilledCells.if_incomplete(sources)):
            precisions = zip(sources.parts, _precisions(moments, sources.parts, ridge), strict=True)
            means = [cells.class_means(*each, self.options.sites) for each in precisions]
            moments = replace(moments, means=np.hstack(means))
        weight = summed_discriminants(moments, sources.parts, ridge).weight
        for part in sources.own:  # it describes the whole image, and so carries most of its site
            weight[:, part] *= self.options.own
        middles = (moments.means + moments.means.mean(0)) / 2
        head = learned = Linear(weight, -(weight * middles).sum(1))
        for anchors in sources.anchors:
            weight = np.zeros_like(learned.weight)
            weight[:, anchors.columns] = anchors.directions
            named = Linear(weight, -weight @ centre)
            share = self.options.names * _earned_weight(sources, named, learned)
            head = Linear(head.weight + share * named.weight, head.bias + share * named.bias)
        return head


def summed_discriminants(moments: Moments, parts: Sequence[slice], ridge: float) -> Linear:
    centre = moments.means.mean(0)
    precisions = zip(parts, _precisions(moments, parts, ridge), strict=True)
    weight = np.hstack([times((moments.means - centre)[:, part]) for part, times in precisions])
    return Linear(weight, -(weight * (moments.means + centre)).sum(1) / 2)


def _precisions(
    moments: Moments, parts: Sequence[slice], ridge: float
) -> Iterator[Callable[[np.ndarray], np.ndarray]]:
    """For each part, what multiplies rows by the inverse of its regularised covariance."""
    for within, part in zip(moments.within, parts, strict=True):
        # The floor serves classes of one image each, which have no spread at all.
        spread = max(within.trace, 1e-3 * moments.means[:, part].var(0).sum() + 1e-12)
        yield partial(within.solve, ridge=ridge * spread)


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
