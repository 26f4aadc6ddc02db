"""The small trainable parts that sit on a backbone."""

import torch
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder


class Standardize(nn.Module):
    """Zero mean and unit variance for each frozen feature, as measured on the sources."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        variance = features.var(0, correction=0)
        self.mean.copy_(features.mean(0))
        # The floor keeps a feature that the sources never use from exploding at a new site.
        self.deviation.copy_((variance + 0.01 * variance.mean()).sqrt().clamp_min(1e-6))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation


def adapter(inputs: int, width: int, *, pretrained: bool) -> Encoder:
    """An encoder of frozen features: standardised, then projected unless `width` is 0."""
    return Encoder(
        {"adapter": nn.Linear(inputs, width)} if width else {},
        nn.Identity(),
        width or inputs,
        layout="vectors",
        normalize=Standardize(inputs),
        pretrained=pretrained,
    )


def add_projection(encoder: Encoder, width: int) -> None:
    encoder.pool = nn.Sequential(encoder.pool, nn.Linear(encoder.width, width), nn.ReLU())
    encoder.width = width


def rectified_head(width: int, outputs: int) -> nn.Module:
    """The small CNN's head. Its ReLU is here, because DIR's penalty is taken before it."""
    linear = nn.Linear(width, outputs)
    nn.init.xavier_uniform_(linear.weight)
    nn.init.zeros_(linear.bias)
    return nn.Sequential(nn.ReLU(), linear)


def to_grey(images: Tensor) -> Tensor:
    """The luma of N×3×H×W float images."""
    return images[:, :1] * 0.299 + images[:, 1:2] * 0.587 + images[:, 2:] * 0.114
