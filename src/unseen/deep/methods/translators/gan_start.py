"""The fast StarGAN, started from the poses and tones that cell means give in closed form."""

import torch
from torch import Tensor

from unseen.deep.core import Sources
from unseen.deep.methods.translators.gan_fast import FastGame
from unseen.deep.methods.translators.geometry import exponential, resample
from unseen.deep.methods.translators.sample import CellMeans, shrink
from unseen.deep.methods.translators.warp import aligning_warps, standardised

_IMAGES = 3000
_SIDE = 32
_VARIANCE_FLOOR = 2e-3
_CLEARLY_OPPOSED, _CLEARLY_ALIGNED = -0.25, 0.65
"""Correlations of mean images that chance does not reach."""


class WarmGame(FastGame):
    default_steps = 400

    @torch.no_grad()
    def start_from(self, sources: Sources) -> None:
        shape, generator = self.shape, self.generator
        cells = CellMeans.measure(sources, shape.domains, _picture_and_moments, _IMAGES)
        if not (present := cells.present).any():
            return
        side = min(shape.side, _SIDE)
        pictures, means, squares = cells.means.split([side**2, shape.channels, shape.channels], 2)
        pictures = pictures.unflatten(2, (side, side))
        signs = _polarities(pictures, present)[:, None, None]
        contrasts, pivots = _tones(means * signs, squares, present)
        generator.polarities.copy_(signs.flatten())
        generator.poses.copy_(_poses(pictures * signs[..., None], present))
        generator.tones[:, 0] = contrasts[..., None, None].to(generator.tones)
        generator.pivots.copy_(pivots[..., None, None])
        self.result.load_state_dict(generator.state_dict())


def _picture_and_moments(images: Tensor) -> Tensor:
    images = images * 2 - 1
    grey = shrink(images, _SIDE).mean(1).flatten(1)
    return torch.cat([grey, images.mean((2, 3)), images.square().mean((2, 3))], dim=1)


def _polarities(pictures: Tensor, present: Tensor) -> Tensor:
    """-1 for a domain whose images are the negatives of the fullest domain's, and else 1."""
    fullest = int(present.sum(1).argmax())
    likeness = (_likeness(pictures, present, fullest, whole) for whole in (True, False))
    return 1 - 2 * (torch.maximum(*likeness) < _CLEARLY_OPPOSED).float()


def _poses(pictures: Tensor, present: Tensor) -> Tensor:
    """No warp for a domain that it does not align: shapeless mean images fit wild ones."""
    logs = aligning_warps(pictures, present)
    aligned = resample(pictures, exponential(logs))
    likeness = torch.stack([_likeness(aligned, present, d, False) for d in range(len(logs))])
    trusted = (likeness.fill_diagonal_(0).amax(0) > _CLEARLY_ALIGNED)[:, None, None]
    centre = (logs * trusted).sum(0) / trusted.sum().clamp(min=1)
    return ((logs - centre) * trusted)[:, :2]


def _likeness(pictures: Tensor, present: Tensor, other: int, whole: bool) -> Tensor:
    """Each domain's correlation with `other`: of its mean images, or of what sets them apart."""
    shared = (present & present[other]).float()
    shares = shared / shared.sum(1, keepdim=True).clamp(min=1)
    if not whole:
        pictures = pictures - torch.einsum("dchw,dc->dhw", pictures, shares)[:, None]
    shapes = standardised(pictures)
    return torch.einsum("dchw,chw,dc->d", shapes, shapes[other], shares)


def _tones(means: Tensor, squares: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """Log contrasts and offsets. Against the same classes elsewhere, or a missing one is a tint."""
    shares = (present / present.sum(1, keepdim=True).clamp(min=1))[..., None]

    def gaussian(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        mean = (first * shares).sum(1)
        return mean, ((second * shares).sum(1) - mean**2).clamp(min=0) + _VARIANCE_FLOOR

    mean, variance = gaussian(means, squares)
    centre, spread = gaussian(*(each.sum(0) / present.sum(0)[:, None] for each in (means, squares)))
    contrast = (variance / spread).log() / 2
    return contrast, mean - centre * contrast.exp()
