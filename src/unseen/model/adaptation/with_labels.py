"""A head for a site that gave some labels: its class means, drawn towards the sources'."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.model.adaptation.rule import Points, Rule, guessed_members
from unseen.model.adaptation.statistics import Statistics, level

_CARRIED = 0.7
"""How much of the differences between classes is expected to reach a new site."""
_PRIOR = 3.0
_DOUBT = 2.0
_SITE_COVARIANCE = 0.12
_KEPT = 0.5
_ROWS_FOR_COVARIANCE = 500
_GUESS_WORTH = 0.3
"""An unlabelled image's weight, beside a labelled one's."""
_ROUNDS = 2


def fit_with_labels(
    statistics: Statistics, points: Points, labels: Tensor, classes: int, unlabelled: Points
) -> Rule:
    """Labels from `statistics.classes` on are of classes that the sources lack."""
    members = F.one_hot(labels, classes).float()
    rule = _fit(statistics, points, members, len(points))
    both = Points(*(torch.cat([vars(points)[k], vars(unlabelled)[k]]) for k in vars(points)))
    mix = None
    for _ in range(_ROUNDS if len(unlabelled) else 0):
        mix = guessed_members(logits := rule(unlabelled), mix).mean(0)
        # However many they are, guesses never outweigh the labels by much.
        worth = min(_GUESS_WORTH, 3 * len(points) / len(unlabelled))
        guesses = worth * guessed_members(logits, mix)
        rule = _fit(statistics, both, torch.cat([members, guesses]), len(points))
    return rule


def _fit(statistics: Statistics, points: Points, members: Tensor, labelled: int) -> Rule:
    known, added = statistics.classes, members.shape[1] - statistics.classes
    expected = F.pad(_CARRIED * statistics.means, (0, 0, 0, added))
    counts, prior = members.sum(0), _prior_images(statistics, added)
    trust = counts / (counts + prior)
    averaging = (members / counts.clamp_min(1e-9)).T
    offsets = averaging @ points.rows - expected
    # What the known classes' offsets share is the site's shift, whatever their mix.
    votes = F.pad(F.normalize(trust[:known], p=1, dim=0), (0, added))
    shift, present = votes @ offsets, int(counts[:known].count_nonzero())
    # With few classes labelled, an offset towards the others may be just their own.
    shared = 1 / (1 + _DOUBT * (1 - present / known) / max(present, 1) ** 2)
    shift = statistics.off_the_classes(shift).lerp(shift, shared)
    means = expected + trust[:, None] * (offsets - shift)

    residuals = points.rows[:labelled] - shift - members[:labelled] @ means
    weight = _discounted(means, residuals, len(statistics.whitener.scales))
    bias = -(weight * (shift + means / 2)).sum(1)

    # What the model knows beyond the class means, such as their names, moves with the site.
    def beyond(rows: Tensor, logits: Tensor) -> Tensor:
        return level(statistics.logit_scale * logits - statistics.discriminant(rows))

    usual = _CARRIED * beyond(statistics.means, statistics.logit_means)
    moved = (
        shared * votes[:known] @ (averaging[:known] @ beyond(points.rows, points.logits) - usual)
    )
    kept = _KEPT * (1 - trust[:known].mean().item() ** 2)
    weight = weight - kept * F.pad(statistics.means, (0, 0, 0, added))
    bias = bias + kept * F.pad(level(statistics.means.square().sum(1)) / 2 - moved, (0, added))
    return Rule(weight, kept * statistics.logit_scale, bias)


def _prior_images(statistics: Statistics, added: int) -> Tensor:
    """How many of the site's images each class's expected mean is worth."""
    noise = statistics.spread / statistics.separation
    known = _PRIOR * math.sqrt(noise)
    return torch.tensor([known] * statistics.classes + [1 / (1 / known + 1 / noise)] * added)


def _discounted(means: Tensor, residuals: Tensor, parts: int) -> Tensor:
    """`means` times the inverse of a covariance that also has what varies within a class here."""
    share = _SITE_COVARIANCE * math.sqrt(len(residuals)) / parts
    rows = residuals[:: -(-len(residuals) // _ROWS_FOR_COVARIANCE)].double()
    gram = rows @ rows.T + len(rows) / share * torch.eye(len(rows))
    return means - (torch.linalg.solve(gram, rows @ means.double().T).T @ rows).float()
