"""POEM's losses (Jo and Yoon, AAAI 2023). Each argument holds one tensor per encoder."""

from collections.abc import Sequence
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.support.errors import UserError


def poem(
    features: Sequence[Tensor],
    logits: Sequence[Tensor],
    labels: Sequence[Tensor],
    encoder_logits: Sequence[Tensor],
) -> Tensor:
    """Eq. 8: the mean over encoders of classification, discrimination and disentangling.

    Args:
        features: Each encoder's features of the same images.
        logits: The output of each encoder's own head.
        labels: What each head should predict, such as the classes and the domains.
        encoder_logits: For each encoder's features, one shared linear map's guess of which encoder
            made them.

    Returns:
        The whole loss, which includes the classification.

    Example:
        >>> poem(features, logits, [labels, domains], [discriminator(z) for z in features])
    """
    counts = [len(features), len(logits), len(labels), len(encoder_logits)]
    if len(set(counts)) > 1 or counts[0] < 2:
        raise UserError(
            f"poem takes four lists with one tensor for each of two or more encoders, not {counts}."
        )
    tasks = [F.cross_entropy(_precise(z), y) for z, y in zip(logits, labels, strict=True)]
    return (
        torch.stack(tasks).mean()
        + discrimination(encoder_logits)
        + (len(features) - 1) * disentangling(features)
    )


def disentangling(features: Sequence[Tensor]) -> Tensor:
    """Eq. 4: |cosine| between two encoders' features of one image, over images and pairs."""
    directions = [F.normalize(_precise(z), dim=1, eps=1e-8) for z in features]
    cosines = [(first * second).sum(1) for first, second in combinations(directions, 2)]
    return torch.cat(cosines).abs().mean()


def discrimination(encoder_logits: Sequence[Tensor]) -> Tensor:
    """Eq. 5: the cross-entropy of naming a feature's encoder, over images and encoders."""
    guesses = _precise(torch.stack(list(encoder_logits))).log_softmax(2)
    return -guesses.diagonal(dim1=0, dim2=2).mean()


def _precise(values: Tensor) -> Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32))
