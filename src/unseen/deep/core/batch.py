"""One training step's examples."""

from collections.abc import Collection
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Rows are ordered by source domain."""

    inputs: Tensor
    """Augmented N×C×H×W pixels in 0-1, or what the backbone's frozen part made of them."""
    labels: Tensor
    """Classes or grades. For labels and numbers, floats with a column for each logit."""
    domains: Tensor
    sizes: tuple[int, ...]
    """How many rows each source domain has; zero for one that this step did not draw."""
    factors: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def present(self) -> list[int]:
        """The source domains that have rows, in the order of `by_domain`."""
        return [domain for domain, size in enumerate(self.sizes) if size]

    def by_domain(self, rows: Tensor) -> list[Tensor]:
        """Split a tensor with a row per example into one piece per domain present."""
        return list(rows.split([size for size in self.sizes if size]))

    def domain_means(self, rows: Tensor) -> Tensor:
        """The mean row of each domain present."""
        return torch.stack([piece.mean(0) for piece in self.by_domain(rows)])

    def only(self, domains: Collection[int]) -> "Batch":
        """The rows of some source domains."""

        def pick(rows: Tensor) -> Tensor:
            pieces = rows.split(list(self.sizes))
            return torch.cat([pieces[domain] for domain in sorted(domains)])

        return Batch(
            pick(self.inputs),
            pick(self.labels),
            pick(self.domains),
            tuple(size if domain in domains else 0 for domain, size in enumerate(self.sizes)),
            {name: pick(values) for name, values in self.factors.items()},
        )
