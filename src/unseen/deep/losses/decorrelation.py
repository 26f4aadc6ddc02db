"""A penalty on what one encoder's features give away of another's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MEMORY = 0.95
_RIDGES = (1e-3, 1.0)
"""As shares of the mean variance. A probe finds even faint directions of the penalised features,
but only the strong directions of the other features say anything of the domain."""
_TINY = 1e-9


class Decorrelation(nn.Module):
    """The share of `other`'s spread within a class that a linear map of `features` explains.

    Unlike a cosine, it is blind to the coordinates that either uses. The gradient reaches
    `features` alone. Class means and covariances are running averages over recent training.

    Args:
        width: The number of columns of `features`.
        other_width: The same for `other`.
        classes: The number of classes.

    Example:
        >>> Decorrelation(64, 64, classes=7)(class_features, domain_features, labels)
    """

    def __init__(self, width: int, other_width: int, classes: int) -> None:
        super().__init__()
        self.counts = nn.Buffer(torch.zeros(classes, 1))
        self.sums = nn.Buffer(torch.zeros(classes, width + other_width))
        self.scatter = nn.Buffer(torch.zeros(width, width))
        self.other_scatter = nn.Buffer(torch.zeros(other_width, other_width))

    def forward(self, features: Tensor, other: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            both = torch.cat([features, other.detach()], 1).to(self.sums.dtype)
            with torch.no_grad():
                members = F.one_hot(labels, len(self.counts)).T.to(both)
                # A batch that overflowed in fp16 would otherwise spoil every later one.
                counted = both.isfinite().all() & self.training
                counts = _updated(self.counts, members.sum(1, keepdim=True), counted)
                means = _updated(self.sums, members @ both, counted)[labels] / counts[labels]

            def whitened(centred: Tensor, scatter: Tensor, ridge: float) -> Tensor:
                with torch.no_grad():
                    covariance = _updated(scatter, centred.T @ centred, counted) / counts.sum()
                    variances = covariance.diagonal()
                    variances += ridge * variances.mean() + _TINY
                    root = torch.linalg.cholesky_ex(covariance).L
                return torch.linalg.solve_triangular(root, centred.T, upper=False).T

            own, others = (both - means).split([len(self.scatter), len(self.other_scatter)], 1)
            own = whitened(own, self.scatter, _RIDGES[0])
            others = whitened(others.detach(), self.other_scatter, _RIDGES[1])
            others = others * (others.square().sum(1).mean() + _TINY).rsqrt()
            # Pairs of one class, or one class's correlation could cancel another's. An image is
            # not paired with itself, or a batch's chance correlation would count.
            pairs = (labels[:, None] == labels).to(own).fill_diagonal_(0)
            agreement = (own @ own.T) * (others @ others.T)
            return (agreement * pairs).sum() / pairs.sum().clamp(min=1)


def _updated(running: Tensor, added: Tensor, kept: Tensor) -> Tensor:
    """The running sum with this batch, which is stored only if it is `kept`."""
    total = added.add(running, alpha=_MEMORY)
    running.copy_(total.where(kept, running))
    return total
