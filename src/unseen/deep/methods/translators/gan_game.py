"""What the two StarGAN recipes have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unseen.deep.core import Sources
from unseen.deep.methods.translators.sample import Cells


@dataclass(frozen=True)
class GanShape:
    channels: int
    side: int
    domains: int
    classes: int


class Draw(NamedTuple):
    """The rows of one iteration, and the domain that each is sent to."""

    rows: np.ndarray
    destinations: np.ndarray


class Examples(NamedTuple):
    """A draw on the device, with images in [-1, 1]."""

    images: Tensor
    labels: Tensor
    source: Tensor
    destination: Tensor


class Game(nn.Module):
    """A generator, a discriminator, and one iteration of their training."""

    default_steps: ClassVar[int]
    new_generator: ClassVar[type[nn.Module]]
    augments: ClassVar[bool] = False
    """Whether it trains on images with the run's augmentation."""

    result: nn.Module
    """The generator to translate with."""

    def __init__(self, shape: GanShape, steps: int, device: torch.device) -> None:
        super().__init__()
        self.shape, self.steps = shape, steps
        self._fused = device.type in ("cpu", "cuda")
        self._optimizers: list[torch.optim.Optimizer] = []

    @staticmethod
    def draw(cells: Cells, index: int, size: int, random: np.random.Generator) -> Draw:
        raise NotImplementedError

    def start_from(self, sources: Sources) -> None:
        """Before the first iteration, take what can be learned without playing."""

    def play(self, index: int, examples: Examples) -> dict[str, Tensor]:
        """Update the networks once, and return the losses by name."""
        raise NotImplementedError

    def adam(
        self, groups: Sequence[Iterable[nn.Parameter]], rates: Sequence[float], beta2: float
    ) -> torch.optim.Optimizer:
        """An optimiser whose state is saved with the game's."""
        described = [{"params": list(p), "lr": lr} for p, lr in zip(groups, rates, strict=True)]
        self._optimizers.append(torch.optim.Adam(described, betas=(0.5, beta2), fused=self._fused))
        return self._optimizers[-1]

    def get_extra_state(self) -> Any:
        return [optimizer.state_dict()["state"] for optimizer in self._optimizers]

    def set_extra_state(self, state: Any) -> None:
        for optimizer, moments in zip(self._optimizers, state, strict=True):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
