"""Statistics and random draws over the rows of a batch. None of them waits for a CUDA device."""

import torch
from torch import Tensor

from unseen.deep.core import Batch


def class_counts(labels: Tensor) -> Tensor:
    """For each row, how many rows have its label."""
    return (labels[:, None] == labels).sum(1)


def beta_draws(alpha: float, count: int, device: torch.device) -> Tensor:
    concentration = torch.full((count, 2), alpha, dtype=torch.float64)
    draws = torch.distributions.Dirichlet(concentration, validate_args=False).sample()
    return _sent(draws[:, 0].float(), device)


def ring_partners(batch: Batch) -> Tensor:
    """For each row, a row of the next domain in a shuffled ring of the domains present.

    A shorter domain's rows are used again. With one domain, each row gets the next row.
    """
    rows = batch.by_domain(torch.arange(len(batch)))
    if len(rows) == 1:
        partners = rows[0].roll(-1)
    else:
        ring = torch.randperm(len(rows)).tolist()
        following = dict(zip(ring, ring[1:] + ring[:1], strict=True))
        others = [rows[following[position]] for position in range(len(rows))]
        partners = torch.cat(
            [
                other[torch.arange(len(own)) % len(other)]
                for own, other in zip(rows, others, strict=True)
            ]
        )
    return _sent(partners, batch.labels.device)


def class_partners(labels: Tensor) -> Tensor:
    """A random permutation of the rows that keeps each within its class."""
    shuffled = torch.rand(len(labels), device=labels.device).argsort()
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    return by_class[labels.argsort(stable=True).argsort()]


def masked_mean(values: Tensor, counted: Tensor) -> Tensor:
    """The mean of the counted values, which is zero if there are none."""
    return values.where(counted, 0).sum() / counted.sum().clamp_min(1)


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """One number per row, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def masked_logsumexp(values: Tensor, counted: Tensor) -> Tensor:
    """Over each row's counted entries. A row with none stays finite, and so does its gradient."""
    return values.where(counted, torch.finfo(values.dtype).min).logsumexp(1)


def _sent(values: Tensor, device: torch.device) -> Tensor:
    # Unless it waits, MPS may read the source after it has been freed (pytorch#189690).
    return values.to(device, non_blocking=device.type == "cuda")
