"""Finding one's way in a backbone, whether its stages give maps, tokens or vectors."""

import torch
from torch import Tensor

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core import Task

_ENTRANCES = ("stem", "embed")


def inner_stages(encoder: Encoder) -> list[str]:
    """The stages with spatial outputs, apart from the stem and the last."""
    if encoder.layout == "vectors":
        return []
    return [name for name in list(encoder.stages)[:-1] if name not in _ENTRANCES]


def channel_axis(output: Tensor) -> int:
    """Of N×C×H×W maps, N×L×C tokens or N×C vectors."""
    return 2 if output.ndim == 3 else 1


def stage_widths(encoder: Encoder, task: Task) -> dict[str, int]:
    """How many channels each stage gives, for an encoder of pixels."""
    side, was_training = task.settings.image_size, encoder.training
    with torch.no_grad():
        outputs = encoder.eval().trace(torch.zeros(1, task.settings.channels, side, side)).maps
    encoder.train(was_training)
    return {name: output.shape[channel_axis(output)] for name, output in outputs.items()}


def style_of(output: Tensor) -> tuple[Tensor, Tensor]:
    """Mean and unbiased variance of each channel over positions, or else of each vector."""
    axes = (2, 3) if output.ndim == 4 else (1,)
    positions = output.shape[2:].numel() if output.ndim == 4 else output.shape[1]
    mean = output.mean(axes, keepdim=True)
    # A single position has no spread, where the unbiased formula would give NaN.
    return mean, (output - mean).square().sum(axes, keepdim=True) / max(positions - 1, 1)
