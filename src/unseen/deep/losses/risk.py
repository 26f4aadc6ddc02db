"""Penalties on how a classifier's risk differs between domains."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.losses.shapes import labelled_logits


def irm(logits: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
    """The IRMv1 penalty: the squared slope of each domain's risk as its logits are rescaled.

    Args:
        logits: N×C logits for each domain, with N ≥ 2.
        labels: N class numbers for each domain.

    Returns:
        The mean over domains. The square is estimated without bias from even and odd rows, so it
        can be negative.

    Example:
        >>> loss = task_loss + 100 * irm(logits.chunk(3), labels.chunk(3))
    """
    penalties = []
    for scores, classes in labelled_logits(logits, labels, least_rows=2):
        slopes = (scores.softmax(1) * scores).sum(1) - scores.gather(1, classes[:, None])[:, 0]
        penalties.append(slopes[::2].mean() * slopes[1::2].mean())
    return torch.stack(penalties).mean()


def vrex(logits: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
    """The V-REx penalty, which is zero where all domains have the same risk.

    Args:
        logits: N×C logits for each domain.
        labels: N class numbers for each domain.

    Returns:
        The population variance of the domains' mean cross-entropies.

    Example:
        >>> loss = task_loss + 10 * vrex(logits.chunk(3), labels.chunk(3))
    """
    risks = [F.cross_entropy(*domain) for domain in labelled_logits(logits, labels)]
    return torch.stack(risks).var(correction=0)
