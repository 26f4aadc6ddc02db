"""An affine map of frozen features for each source domain, fitted to its class means."""

from typing import Any

import torch
from torch import Tensor, nn

from unseen.deep.core import Sources
from unseen.deep.methods.translators.geometry import logarithm, move_points
from unseen.deep.methods.translators.sample import CellMeans
from unseen.deep.methods.translators.translator import InvertibleTranslator

_ROWS = 4000
_RANK = 32
_LARGEST_CHANGE = 0.6
"""A bound on the norm of (linear part - identity). Below 1, the map is invertible."""


class LinearMap(InvertibleTranslator):
    """Acts within the few directions in which cell means differ, and leaves the others alone."""

    def __init__(self, domains: int, width: int) -> None:
        rank = min(_RANK, width)
        super().__init__(domains, rank)
        self.centre = nn.Buffer(torch.zeros(width))
        self.basis = nn.Buffer(torch.zeros(rank, width))
        self.dual = nn.Buffer(torch.zeros(rank, width))  # reads the coordinates along `basis`

    def forward(
        self, inputs: Tensor, source: Tensor, destination: Tensor, reach: Tensor | float = 1.0
    ) -> Tensor:
        matrices = self.maps(destination, reach) @ self.maps(source, -1)
        points = (inputs - self.centre) @ self.dual.T
        moved = move_points(points[..., None], matrices)[..., 0]
        return inputs + (moved - points) @ self.basis

    def fit(self, sources: Sources) -> dict[str, Any]:
        both = CellMeans.measure(sources, len(self.logs), _with_squares, _ROWS)
        present = both.present
        if not present.any():
            return {}
        means, squares = both.means.chunk(2, dim=2)
        centre = means[present].mean(0)
        variance = (squares[present].mean(0) - centre**2).clamp(min=0)
        scale = (variance + 1e-4 * variance.mean() + 1e-12).sqrt()
        cells = CellMeans((means - centre) / scale * present[..., None], both.counts)
        basis = _directions(cells, len(self.basis))
        self.centre.copy_(centre)
        self.basis[: len(basis)] = basis * scale
        self.dual[: len(basis)] = basis / scale

        padded = torch.nn.functional.pad(basis, (0, 0, 0, len(self.basis) - len(basis)))
        consensus = cells.consensus() @ padded.T
        for domain, has in enumerate(present):
            if has.any():
                # A mean of n standardised rows is off by about this much, squared.
                noise = len(centre) * (1 / cells.counts[domain, has]).mean()
                own = cells.means[domain, has] @ padded.T
                self.logs[domain] = _regress(consensus[has], own, float(noise))
        return {}


def _with_squares(features: Tensor) -> Tensor:
    return torch.cat([features.double(), features.double().square()], dim=1)


def _directions(cells: CellMeans, most: int) -> Tensor:
    """Orthonormal rows: the leading directions of the class means and of domains' departures."""
    consensus = cells.consensus()
    departures = (cells.means - consensus) * cells.present[..., None]
    shifts = departures.sum(1) / cells.present.sum(1, keepdim=True).clamp(min=1)
    # The shifts are the best-measured part, and count once for every class.
    rows = torch.cat([shifts * len(consensus) ** 0.5, consensus, departures[cells.present]])
    return torch.linalg.svd(rows, full_matrices=False).Vh[:most]


def _regress(start: Tensor, end: Tensor, noise: float) -> Tensor:
    """The logarithm of an affine map from one set of class means towards another.

    It is a ridge regression around the identity, so that few rows give little but a shift.
    """
    origin, image = start.mean(0), end.mean(0)
    spread, wanted = start - origin, (end - image) - (start - origin)
    identity = torch.eye(len(origin), dtype=start.dtype)
    change = torch.linalg.solve(spread.T @ spread + noise * identity, spread.T @ wanted).T
    left, sizes, right = torch.linalg.svd(change)
    bounded = left * sizes.clamp(max=_LARGEST_CHANGE) @ right
    return logarithm(identity + bounded, origin, image)
