"""Small modules that several families of backbone share."""

import copy
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
SYMMETRIC = {"mean": [0.5] * 3, "std": [0.5] * 3}
Network = TypeVar("Network", bound=nn.Module)


class Normalize(nn.Module):
    """From values in 0-1 to those that a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], bgr: bool = False) -> None:
        super().__init__()
        self.bgr = bgr
        for name, values in (("mean", mean), ("std", std)):
            constant = torch.tensor(values, dtype=torch.float32, device="cpu").view(-1, 1, 1)
            self.register_buffer(name, constant, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        scaled = (images - self.mean) / self.std
        return scaled.flip(-3) if self.bgr else scaled


class TokenPool(nn.Module):
    """The first normalised token, or what `gather` makes of all. Patches follow `prefix` tokens."""

    def __init__(self, norm: nn.Module, prefix: int, gather: nn.Module | None = None) -> None:
        super().__init__()
        self.norm, self.prefix, self.gather = norm, prefix, gather

    def forward(self, tokens: Tensor) -> Tensor:
        return self.gather(self.norm(tokens)) if self.gather else self.norm(tokens[:, 0])


def twin(network: Network) -> Network:
    """A copy whose modes are its own, and whose weights are the original's and take no memory."""
    return copy.deepcopy(network, {id(weight): weight for weight in network.parameters()})
