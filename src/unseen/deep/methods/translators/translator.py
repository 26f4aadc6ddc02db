"""What a translator is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from unseen.deep.core import Sources
from unseen.deep.methods.translators.geometry import exponential

Translate = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From inputs, each one's domain and each one's destination, to inputs of the same shape.

Images are N×C×H×W in 0-1. Domains are positions in `Task.domains`.
"""


class Translator(nn.Module):
    """A `Translate` function that is learned. Its parameters and buffers are checkpointed."""

    def fit(self, sources: Sources) -> dict[str, Any]:
        """Learn from the training split, and return any JSON values worth recording."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, source: Tensor, destination: Tensor) -> Tensor:
        raise NotImplementedError


class InvertibleTranslator(Translator):
    """Each domain is an affine map away from the sources' centre.

    A translation undoes one map and applies another, so the way back is its exact inverse. The
    maps are kept as matrix logarithms: any value is invertible, and a multiple of one goes
    further in the same direction.
    """

    def __init__(self, domains: int, dimensions: int) -> None:
        super().__init__()
        self.logs = nn.Buffer(torch.zeros(domains, dimensions + 1, dimensions + 1))

    def forward(
        self, inputs: Tensor, source: Tensor, destination: Tensor, reach: Tensor | float = 1.0
    ) -> Tensor:
        """A `reach` of 0 lands on the centre, 1 on the destination, and more lands beyond it."""
        raise NotImplementedError

    def maps(self, domains: Tensor, power: Tensor | float) -> Tensor:
        """Each of these domains' matrices, raised to one power or to one each."""
        if isinstance(power, Tensor):
            return exponential(self.logs[domains] * power[:, None, None])
        return exponential(self.logs * power)[domains]
