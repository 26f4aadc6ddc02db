"""Averaging a network's weights."""

from typing import Any

import torch
from torch import nn

from unseen.deep.core import Weights


def trainable_weights(network: nn.Module) -> Weights:
    """The live parameters that training changes, by name."""
    return {name: weight for name, weight in network.named_parameters() if weight.requires_grad}


class RunningMean(nn.Module):
    """The equal-weight mean of sets of weights, kept on their device without ever waiting on it."""

    def __init__(self) -> None:
        super().__init__()
        self.mean: Weights = {}
        self.count = 0

    @torch.no_grad()
    def add(self, weights: Weights) -> None:
        self.count += 1
        values = list(weights.values())
        if self.count == 1:
            self.mean = {name: value.detach().clone() for name, value in weights.items()}
            return
        if next(iter(self.mean.values())).device != values[0].device:
            # A checkpoint comes back on the CPU.
            self.mean = {
                name: torch.empty_like(value).copy_(self.mean[name])
                for name, value in weights.items()
            }
        torch._foreach_lerp_(list(self.mean.values()), values, 1 / self.count)

    def take(self) -> Weights:
        """Hand over the mean, and start afresh."""
        mean, self.mean, self.count = self.mean, {}, 0
        return mean

    def get_extra_state(self) -> dict[str, Any]:
        return {"mean": self.mean, "count": self.count}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.mean = {name: value.clone() for name, value in state["mean"].items()}
        self.count = state["count"]
