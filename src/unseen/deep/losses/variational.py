"""MIRO's variational bound on mutual information (Cha et al., ECCV 2022)."""

from collections.abc import Sequence

import torch
from torch import Tensor


def miro(
    features: Sequence[Tensor],
    frozen_features: Sequence[Tensor],
    variances: Sequence[Tensor],
    channel_axis: int = 1,
) -> Tensor:
    """MIRO's penalty, which keeps a network's features near those of the pretrained one.

    Args:
        features: The trained network's output f at each stage.
        frozen_features: The pretrained network's output o at each stage.
        variances: For each stage, one variance v for each channel.
        channel_axis: Pass -1 for a transformer's tokens.

    Returns:
        The sum over stages of ½ mean[(f − o)² / v + log v], which can be negative.

    Example:
        >>> loss = task_loss + 0.1 * miro(stages, frozen_stages, variances)
    """
    stages = []
    for trained, frozen, variance in zip(features, frozen_features, variances, strict=True):
        precise = torch.promote_types(trained.dtype, torch.float32)
        others = [axis for axis in range(trained.ndim) if axis != channel_axis % trained.ndim]
        # Reduced to channels first, so that the backward pass keeps one map per stage.
        error = (trained.to(precise) - frozen).square().mean(others)
        stages.append((error / variance + variance.log()).mean())
    return torch.stack(stages).sum() / 2
