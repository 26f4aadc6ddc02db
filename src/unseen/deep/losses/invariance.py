"""DIR's penalty (Nguyen et al., NeurIPS 2021)."""

from typing import Literal

import torch
from torch import Tensor

from unseen.support.errors import UserError


def dir(features: Tensor, translated: Tensor, reduction: Literal["mean", "sum"] = "mean") -> Tensor:
    """Eq. 13's squared distance between each image's features and its translation's.

    Args:
        features: A row for each image. Take them from before dropout, or two masks set even
            identical features apart.
        translated: The same for the translated images.
        reduction: Over the features, Eq. 13 takes the "sum" and the authors' code the "mean".

    Returns:
        The mean over images.

    Example:
        >>> dir(encoder(images), encoder(translate(images, domains, destinations)))
    """
    if features.shape != translated.shape or features.ndim < 2:
        raise UserError(
            "dir takes two tensors of one shape, with a row for each image, not "
            f"{tuple(features.shape)} and {tuple(translated.shape)}."
        )
    if reduction not in ("mean", "sum"):
        raise UserError(f"dir's reduction is 'mean' or 'sum', not {reduction!r}.")
    precise = torch.promote_types(features.dtype, torch.float32)
    squared = (features.to(precise) - translated.to(precise)).square()
    return squared.mean() if reduction == "mean" else squared.flatten(1).sum(1).mean()
