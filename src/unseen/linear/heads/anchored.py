from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.deep.core import FrozenSources, Head, LogUniform, Uniform, option, register
from unseen.linear.heads.parts.moments import Moments, weighted_pieces


@register
class Anchored(Head):
    """A discriminant for each part of the frozen features, summed, and drawn to the class names.

    Each part fails at a new site in its own way, so their sum is steadier than one discriminant
    over all of them. The names know no site, and count as far as they are right on the sources.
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

    options: Options

    def solve(self, sources: FrozenSources) -> tuple[Tensor, Tensor]:
        settings, parts = sources.task.settings, list(sources.parts.values())
        # In the backbone's own scale: standardising would raise the features that it hardly uses.
        pieces = weighted_pieces(sources, settings.copies, settings.copies_share)
        scaled = ((rows * sources.scale, labels, weights) for rows, labels, weights in pieces)
        moments = Moments.of(scaled, len(sources.task.classes), parts)
        weight, bias = summed_discriminants(moments, parts, self.options.ridge)
        centre, learned = moments.means.mean(0), (weight, bias)
        for anchors in sources.anchors() if self.options.names else ():
            named = torch.zeros_like(weight)
            named[:, anchors.columns] = anchors.directions.double()
            head = (named, -named @ centre)
            share = self.options.names * _earned_weight(sources, head, learned)
            weight, bias = weight + share * head[0], bias + share * head[1]
        return weight * sources.scale, bias


def summed_discriminants(
    moments: Moments, parts: list[slice], ridge: float
) -> tuple[Tensor, Tensor]:
    centre = moments.means.mean(0)
    offsets, weights = moments.means - centre, []
    for within, part in zip(moments.within, parts, strict=True):
        # The floor serves classes of one image each, which have no spread at all.
        spread = within.trace().clamp_min(1e-3 * offsets[:, part].square().mean(0).sum() + 1e-12)
        ridged = within + ridge * spread * torch.eye(len(within), dtype=within.dtype)
        weights.append(torch.linalg.solve(ridged, offsets[:, part].T).T)
    weight = torch.cat(weights, dim=1)
    return weight, -(weight * (moments.means + centre)).sum(1) / 2


def _earned_weight(
    sources: FrozenSources, named: tuple[Tensor, Tensor], learned: tuple[Tensor, Tensor]
) -> float:
    """How far the names beat chance on the sources, in units that make both heads as loud."""
    classes = len(sources.task.classes)
    recalls, spreads = (
        torch.zeros(classes, dtype=torch.float64),
        torch.zeros(2, dtype=torch.float64),
    )
    for features, labels, weights in weighted_pieces(sources):
        rows = features * sources.scale
        logits = torch.stack([rows @ weight.float().T + bias for weight, bias in (named, learned)])
        recalls.index_add_(0, labels, weights * (logits[0].argmax(1) == labels))
        spreads += logits.var(2) @ weights
    above_chance = (recalls * classes - 1) / (classes - 1)
    # Names that find every class, and not only most, are trusted three times as much.
    trust = above_chance.mean().clamp_min(0) + 2 * above_chance.min().clamp_min(0) ** 4
    return float(trust / 3 * (spreads[1] / spreads[0].clamp_min(1e-24)).sqrt())
