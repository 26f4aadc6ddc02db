"""Affine maps as homogeneous matrices, and what they do to points and images."""

import torch
import torch.nn.functional as F
from torch import Tensor

_HALVINGS = 4
_SERIES_TERMS = 5
_LOGARITHM_TERMS = 60


def exponential(logs: Tensor) -> Tensor:
    """The matrix exponential of N×n×n matrices of moderate norm, by scaling and squaring.

    `torch.matrix_exp` reads the norms on the host, which would stall a GPU in every step.
    """
    identity = torch.eye(logs.shape[-1], dtype=logs.dtype, device=logs.device)
    small = logs / 2**_HALVINGS
    power = identity + small / _SERIES_TERMS
    for order in range(_SERIES_TERMS - 1, 0, -1):
        power = torch.baddbmm(identity, small, power, alpha=1 / order)
    for _ in range(_HALVINGS):
        power = torch.bmm(power, power)
    return power


def homogeneous(rows: Tensor) -> Tensor:
    """Square logarithms of affine maps, from their N×n×(n+1) free entries."""
    return F.pad(rows, (0, 0, 0, 1))


def move_points(points: Tensor, matrices: Tensor) -> Tensor:
    """Apply the i-th affine map to the i-th set of column vectors in N×n×P `points`."""
    return torch.baddbmm(matrices[:, :-1, -1:], matrices[:, :-1, :-1], points)


def resample(images: Tensor, matrices: Tensor) -> Tensor:
    """Images whose pixel at p, in coordinates from -1 to 1, is read from `matrix @ p`."""
    if images.device.type == "mps":  # which lacks border padding, and this gradient
        return resample(images.cpu(), matrices.cpu()).to(images.device)
    grid = F.affine_grid(matrices[:, :2], list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def logarithm(linear: Tensor, origin: Tensor, image: Tensor) -> Tensor:
    """The logarithm of the affine map with this linear part that takes `origin` to `image`.

    The linear part's eigenvalues must have positive real parts.
    """
    size = len(linear)
    matrix = torch.eye(size + 1, dtype=torch.float64)
    matrix[:size, :size] = linear
    matrix[:size, size] = image - linear @ origin
    # log M = 2 artanh(Z) for Z = (M + I)⁻¹(M - I). Unlike SciPy's, it is always real.
    identity = torch.eye(size + 1, dtype=torch.float64)
    power = torch.linalg.solve(matrix + identity, matrix - identity)
    square, total = power @ power, power.clone()
    for order in range(3, 2 * _LOGARITHM_TERMS, 2):
        power = power @ square
        total += power / order
    return (2 * total).float()
