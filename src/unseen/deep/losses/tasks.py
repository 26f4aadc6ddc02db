"""What each target asks of the logits."""

import torch
import torch.nn.functional as F
from torch import Tensor


def task_losses(target: str, logits: Tensor, labels: Tensor) -> Tensor:
    """One for each image."""
    if target == "labels":  # An unknown label is NaN, and has no loss.
        each = F.binary_cross_entropy_with_logits(logits, labels.nan_to_num(), reduction="none")
        return (each * ~labels.isnan()).mean(1)
    if target == "number":
        return F.huber_loss(logits, labels, reduction="none")[:, 0]
    losses = F.cross_entropy(logits, labels, reduction="none")
    if target == "grade":  # The ranked probability score makes a far miss cost more.
        reached = labels[:, None] <= torch.arange(logits.shape[1], device=logits.device)
        return losses + (logits.softmax(1).cumsum(1) - reached.float()).square().sum(1)
    return losses
