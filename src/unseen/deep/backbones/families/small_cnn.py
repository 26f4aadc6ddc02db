"""The digit classifier of Nguyen et al. (2021), exact at 28 px and extended to other sizes."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.weights import load_fully, read_weights
from unseen.learners.backbone_names import SMALL_CNN

WIDTH = 64
_LARGEST_FLATTENED_SIDE = 7


class ConvStage(nn.Module):
    """Convolution, BatchNorm, ReLU and 2×2 max-pooling."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, padding: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        nn.init.xavier_uniform_(self.conv.weight)

    def forward(self, maps: Tensor) -> Tensor:
        # Pooling commutes with the ReLU, and leaves it a quarter of the values.
        return torch.relu(nn.functional.max_pool2d(self.norm(self.conv(maps)), 2))


def recognize(repository: Repository, image_size: int) -> Found | None:
    return ({}, lambda: None) if repository.name == SMALL_CNN else None


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    """Small images are padded, large ones strided, and stages are added until the map is small."""
    side, channels = architecture["image_size"], architecture["channels"]
    padded = side < 24
    stages: dict[str, nn.Module] = {}
    while len(stages) < 2 or side > _LARGEST_FLATTENED_SIDE:
        outputs = min(32 << len(stages), 128)
        kernel = 5 if len(stages) < 2 else 3
        stride = 2 if side > 96 and not stages else 1
        padding = kernel // 2 if padded or kernel == 3 else 0
        stages[f"conv{len(stages) + 1}"] = ConvStage(channels, outputs, kernel, stride, padding)
        side, channels = ((side + 2 * padding - kernel) // stride + 1) // 2, outputs
    linear = nn.Linear(channels * side * side, WIDTH)
    nn.init.xavier_uniform_(linear.weight)
    nn.init.zeros_(linear.bias)
    encoder = Encoder(stages, nn.Sequential(nn.Flatten(), linear), WIDTH, layout="maps")
    if weights is not None:
        load_fully(encoder, read_weights(weights), weights)
    return encoder
