"""The sources' training split: all the data that a method can reach."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from unseen.core.batch import Batch


@dataclass(frozen=True)
class Sources:
    labels: np.ndarray
    domains: np.ndarray
    inputs: Callable[[np.ndarray], Tensor]
    """These rows as `Batch.inputs` would hold them, on the device, but not augmented."""
    augmented: Callable[[np.ndarray, int], Tensor]
    """The same with the run's augmentation, drawn from the given seed."""
    restyled: Callable[[int], tuple[np.ndarray, Tensor]]
    """Up to that many strongly augmented copies: their originals' rows, and their inputs."""
    batch: Callable[[int], Batch]
    """A training batch, drawn from the given seed."""
    key: str
    """A hash of exactly these rows and of how they become inputs, for cache keys."""
    seed: int
    device: torch.device
    folder: Path
    """The run's folder, for pictures and findings."""
    warn: Callable[[str], None]
    """Tell the user something now, and keep it with the result."""

    def __len__(self) -> int:
        return len(self.labels)
