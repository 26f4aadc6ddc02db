"""An affine warp for each source domain, fitted so that the classes' mean images agree."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Sources
from unseen.deep.methods.translators.geometry import exponential, homogeneous, resample
from unseen.deep.methods.translators.sample import CellMeans, shrink
from unseen.deep.methods.translators.translator import InvertibleTranslator

_IMAGES = 5000
_SIDE = 32
_BLURS = (2, 1, 0)
"""Passes of a 3×3 box filter in each round: blurred images attract from further away."""
_STEPS_PER_ROUND = 40
_PULL_TO_IDENTITY = 2e-3
_TRIAL_TURNS = 24
_QUARTER_TURN = torch.tensor([[0.0, -1, 0], [1, 0, 0]])


class Warp(InvertibleTranslator):
    def __init__(self, domains: int) -> None:
        super().__init__(domains, dimensions=2)

    def forward(
        self, inputs: Tensor, source: Tensor, destination: Tensor, reach: Tensor | float = 1.0
    ) -> Tensor:
        # Resampling asks where each output pixel came from, which is the inverse map.
        return resample(inputs, self.maps(source, 1) @ self.maps(destination, -reach))

    def fit(self, sources: Sources) -> dict[str, Any]:
        cells = CellMeans.measure(
            sources, len(self.logs), lambda images: shrink(images, _SIDE).mean(1), _IMAGES
        )
        if cells.present.any():
            side = math.isqrt(cells.means.shape[-1])
            self.logs.copy_(aligning_warps(cells.means.unflatten(2, (side, side)), cells.present))
        # Rows count downwards, so this is the counter-clockwise turn.
        turns = torch.rad2deg(self.logs[:, 0, 1] - self.logs[:, 1, 0]) / 2
        return {"degrees": [round(turn, 1) for turn in turns.tolist()]}


@torch.enable_grad()
def aligning_warps(means: Tensor, present: Tensor) -> Tensor:
    """Logarithms of the warps that best explain domains × classes × H × W mean images."""
    involved = present.any(1)[:, None, None]
    free = (_rough_turns(means, present)[:, None, None] * _QUARTER_TURN).requires_grad_()

    def centred() -> Tensor:
        """Only relative warps are determined; without this they could all zoom in on nothing."""
        return homogeneous((free - (free * involved).sum(0) / involved.sum()) * involved)

    for passes in _BLURS:
        blurred = _blur(means, passes)
        optimizer = torch.optim.Adam([free], lr=0.01 * (1 + passes), betas=(0.8, 0.99))
        decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _STEPS_PER_ROUND)
        for _ in range(_STEPS_PER_ROUND):
            logs = centred()
            mismatch = _disagreement(resample(blurred, exponential(logs)), present)
            optimizer.zero_grad()
            (mismatch + _PULL_TO_IDENTITY * logs.square().sum() / len(logs)).backward()
            optimizer.step()
            decay.step()
    return centred().detach()


def _rough_turns(means: Tensor, present: Tensor) -> Tensor:
    """Each domain's turn from the most complete one, by trial: descent misses large turns."""
    reference = int(present.sum(1).argmax())
    angles = torch.arange(-_TRIAL_TURNS // 2, _TRIAL_TURNS // 2) * (2 * math.pi / _TRIAL_TURNS)
    means = _blur(means, 1)
    turns = exponential(homogeneous(-angles[:, None, None] * _QUARTER_TURN))
    trials = standardised(resample(means[reference].expand(_TRIAL_TURNS, -1, -1, -1), turns))
    shared = (present & present[reference]).float()
    agreement = torch.einsum("tchw,dchw,dc->dt", trials, standardised(means), shared)
    mismatch = 1 - agreement / shared.sum(1, keepdim=True).clamp(min=1)
    # Of turns that do about as well, as on round or shapeless images, take the smallest.
    good = mismatch <= 1.5 * mismatch.amin(1, keepdim=True) + 0.01
    return angles[torch.where(good, angles.abs(), math.inf).argmin(1)]


def _disagreement(means: Tensor, present: Tensor) -> Tensor:
    shapes = standardised(means) * present[..., None, None]
    consensus = shapes.sum(0) / present.sum(0)[:, None, None]
    return ((shapes - consensus).square().sum((2, 3)) * present).sum() / present.sum()


def standardised(images: Tensor) -> Tensor:
    """At zero mean and unit norm, so that brightness and contrast do not count."""
    centred = images - images.mean((-2, -1), keepdim=True)
    return centred * (centred.square().sum((-2, -1), keepdim=True) + 1e-4).rsqrt()


def _blur(images: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        images = F.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return images
