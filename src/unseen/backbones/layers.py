"""Small modules that several families of backbone share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


class Normalize(nn.Module):
    """From values in 0-1 to those that a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            constant = torch.tensor(values, dtype=torch.float32, device="cpu").view(-1, 1, 1)
            self.register_buffer(name, constant, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std


class TokenPool(nn.Module):
    """The first token ("own"), or that and the mean of those after `prefix` ("own+mean")."""

    def __init__(self, norm: nn.Module, prefix: int, pooling: str) -> None:
        super().__init__()
        self.norm = norm
        self.prefix = prefix
        self.vectors = 2 if "mean" in pooling.split("+") else 1

    def forward(self, tokens: Tensor) -> Tensor:
        if self.vectors == 1:
            return self.norm(tokens[:, 0])
        tokens = self.norm(tokens)
        return torch.cat([tokens[:, 0], tokens[:, self.prefix :].mean(1)], dim=1)
