"""An affine colour map for each source domain, fitted to its pixels' mean and covariance."""

from typing import Any

import torch
from torch import Tensor

from unseen.deep.core import Sources
from unseen.deep.methods.translators.geometry import logarithm, move_points
from unseen.deep.methods.translators.sample import CellMeans
from unseen.deep.methods.translators.translator import InvertibleTranslator

_IMAGES = 2000
_PIXELS_PER_SIDE = 48
_VARIANCE_FLOOR = 5e-4
"""Keeps the map of a grey or flat domain invertible, with gains that do not blow up noise."""


class ColorMap(InvertibleTranslator):
    def forward(
        self, inputs: Tensor, source: Tensor, destination: Tensor, reach: Tensor | float = 1.0
    ) -> Tensor:
        matrices = self.maps(destination, reach) @ self.maps(source, -1)
        return move_points(inputs.flatten(2), matrices).reshape(inputs.shape)

    def fit(self, sources: Sources) -> dict[str, Any]:
        cells = CellMeans.measure(sources, len(self.logs), _moments, _IMAGES)
        consensus = cells.consensus()
        for domain, has in enumerate(cells.present):
            if has.any():
                # Against the same classes elsewhere, so that a missing class is not a tint.
                mean, covariance = _gaussian(cells.means[domain, has].mean(0))
                centre, spread = _gaussian(consensus[has].mean(0))
                self.logs[domain] = logarithm(_transport(spread, covariance), centre, mean)
        return {}


def _moments(images: Tensor) -> Tensor:
    """Each image's mean of pp' over pixels p = (colour, 1): its first and second moments."""
    stride = max(1, images.shape[-1] // _PIXELS_PER_SIDE)
    colors = images[:, :, ::stride, ::stride].flatten(2).double()
    points = torch.cat([colors, torch.ones_like(colors[:, :1])], dim=1)
    return points @ points.mT / points.shape[2]


def _gaussian(flat_moments: Tensor) -> tuple[Tensor, Tensor]:
    size = round(len(flat_moments) ** 0.5)
    moments = flat_moments.view(size, size)
    mean = moments[-1, :-1]
    return mean, moments[:-1, :-1] - mean.outer(mean) + _VARIANCE_FLOOR * torch.eye(size - 1)


def _transport(start: Tensor, end: Tensor) -> Tensor:
    """The linear map between two covariances that moves colours least (Monge's)."""
    root, inverse_root = _power(start, 0.5), _power(start, -0.5)
    return inverse_root @ _power(root @ end @ root, 0.5) @ inverse_root


def _power(symmetric: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(symmetric)
    return vectors * values**exponent @ vectors.T
