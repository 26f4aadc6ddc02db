"""The texture code that HEX projects out and that ADV hides."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CODE_WIDTH = 32
_SIDE = 28


class TextureCode(nn.Module):
    """A grey-level co-occurrence matrix with learnable thresholds, then one dense layer.

    It counts pairs of neighbouring pixels wherever they lie, so it is blind to shape.
    """

    def __init__(self, levels: int) -> None:
        super().__init__()
        self.levels = levels
        self.grey_thresholds = nn.Parameter(torch.rand(levels, 1) * levels)
        self.step_thresholds = nn.Parameter(torch.rand(levels, 1) * levels)
        self.dense = nn.Linear(levels * levels, CODE_WIDTH)

    def forward(self, pixels: Tensor) -> Tensor:
        grey = pixels.detach().float().mean(1, keepdim=True)
        if grey.shape[-1] > _SIDE:
            grey = F.interpolate(grey, (_SIDE, _SIDE), mode="bilinear")
        grey = (grey * (self.levels - 1)).round()
        steps = (grey - grey.roll(-1, dims=-1)).flatten(2)
        above_step = (steps - self.step_thresholds).clamp(0, 1)
        above_grey = (grey.flatten(2) - self.grey_thresholds).clamp(0, 1)
        # Dividing by the side keeps counts of up to side² in a range that the dense layer suits.
        counts = above_step @ above_grey.transpose(1, 2) / grey.shape[-1]
        return F.relu(self.dense(counts.flatten(1)))
