"""Distances between the feature distributions of domains."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unseen.deep.losses.shapes import domain_matrices

_KERNEL_RATES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)


def coral(features: Sequence[Tensor]) -> Tensor:
    """The mean squared gap between domains' means, plus that between their covariances.

    Args:
        features: One N×D matrix for each domain, with N ≥ 2.

    Returns:
        The mean over pairs of domains, or zero for a single domain.

    Example:
        >>> loss = task_loss + coral(features.chunk(3))
    """
    matrices = domain_matrices(features, "features", least_rows=2)
    with torch.autocast(matrices[0].device.type, enabled=False):
        means = [matrix.mean(0) for matrix in matrices]
        centred = [matrix - mean for matrix, mean in zip(matrices, means, strict=True)]
        covariances = [rows.T @ (rows / (len(rows) - 1)) for rows in centred]
        return _mean_squared_gap(means) + _mean_squared_gap(covariances)


def mmd(features: Sequence[Tensor]) -> Tensor:
    """The biased squared maximum mean discrepancy, under a sum of seven Gaussian kernels.

    Args:
        features: One N×D matrix for each domain.

    Returns:
        The mean over pairs of domains, or zero for a single domain.

    Example:
        >>> loss = task_loss + mmd(features.chunk(3))
    """
    matrices = domain_matrices(features, "features")
    count = len(matrices)
    with torch.autocast(matrices[0].device.type, enabled=False):
        distances = _squared_distances(torch.cat(matrices))
        kernel = torch.stack([(distances * -rate).exp() for rate in _KERNEL_RATES]).sum(0)
        averaging = torch.block_diag(*(m.new_full((1, len(m)), 1 / len(m)) for m in matrices))
        similarity = averaging @ kernel @ averaging.T
        within = similarity.diagonal()
        gaps = within[:, None] + within - 2 * similarity
        return gaps.sum() / max(count * (count - 1), 1)


def _mean_squared_gap(values: Sequence[Tensor]) -> Tensor:
    """Over pairs and entries. It is twice the unbiased variance, which needs no loop on pairs."""
    stacked = torch.stack(list(values))
    spread = (stacked - stacked.mean(0)).square().mean()
    return spread * (2 * len(values) / max(len(values) - 1, 1))


def _squared_distances(rows: Tensor) -> Tensor:
    # The narrowest kernel magnifies rounding a thousandfold. Centring keeps the products small,
    # and taking the norms from them makes each row's distance to itself exactly zero.
    centred = rows - rows.mean(0).detach()
    products = centred @ centred.T
    norms = products.diagonal()
    return (norms[:, None] + norms - 2 * products).clamp_min(0)
