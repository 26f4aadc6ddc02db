"""Where the fast generator starts: the poses and tones that cell means give in closed form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unseen.core import Sources
from unseen.methods.translators.sample import CellMeans, shrink
from unseen.methods.translators.warp import aligning_warps, standardised

_IMAGES = 3000
_SIDE = 32
_VARIANCE_FLOOR = 2e-3
_CLEARLY_OPPOSED = -0.25
"""A correlation of mean images that chance and other poses do not reach."""


class Start(NamedTuple):
    poses: Tensor
    """Domains × 2 × 3 logarithms of warps."""
    tones: Tensor
    """Domains × (log contrast, brightness) × channels, for images in [-1, 1]."""
    polarities: Tensor
    """-1 for a domain whose images are the others' negatives, and else 1."""


def estimate_start(sources: Sources, domains: int) -> Start | None:
    """None if no class is in two domains, so that nothing can be compared."""
    channels, side = sources.inputs(np.arange(1)).shape[1:3]
    side = min(side, _SIDE)
    cells = CellMeans.measure(sources, domains, _picture_and_moments, _IMAGES)
    if not (present := cells.present).any():
        return None
    pictures, means, squares = cells.means.split([side**2, channels, channels], dim=2)
    pictures = pictures.unflatten(2, (side, side))
    polarities = _polarities(pictures, present)
    signs = polarities[:, None, None]
    poses = aligning_warps(pictures * signs[..., None], present)[:, :2]
    return Start(poses, _tones(means * signs, squares, present), polarities)


def _picture_and_moments(images: Tensor) -> Tensor:
    images = images * 2 - 1
    grey = shrink(images, _SIDE).mean(1).flatten(1)
    return torch.cat([grey, images.mean((2, 3)), images.square().mean((2, 3))], dim=1)


def _polarities(pictures: Tensor, present: Tensor) -> Tensor:
    """Both the mean images and what sets their classes apart must oppose the fullest domain's."""
    reference = int(present.sum(1).argmax())
    shared = (present & present[reference]).float()
    shares = shared / shared.sum(1, keepdim=True).clamp(min=1)

    def agreement(images: Tensor) -> Tensor:
        shapes = standardised(images)
        return torch.einsum("dchw,chw,dc->d", shapes, shapes[reference], shares)

    particular = pictures - torch.einsum("dchw,dc->dhw", pictures, shares)[:, None]
    opposed = torch.maximum(agreement(pictures), agreement(particular)) < _CLEARLY_OPPOSED
    return 1 - 2 * opposed.float()


def _tones(means: Tensor, squares: Tensor, present: Tensor) -> Tensor:
    """Against the same classes elsewhere, so that a missing class is not a tint."""
    shares = (present / present.sum(1, keepdim=True).clamp(min=1))[..., None]

    def gaussian(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        mean = (first * shares).sum(1)
        return mean, ((second * shares).sum(1) - mean**2).clamp(min=0) + _VARIANCE_FLOOR

    mean, variance = gaussian(means, squares)
    centre, spread = gaussian(*(each.sum(0) / present.sum(0)[:, None] for each in (means, squares)))
    contrast = (variance / spread).log() / 2
    return torch.stack([contrast, mean - centre * contrast.exp()], dim=1)
