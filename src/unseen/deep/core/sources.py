"""The sources' training split: all the data that a method can reach."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from unseen.deep.core.batch import Batch
from unseen.support.errors import UserError
from unseen.support.progress import log, progress

Progress = Callable[..., AbstractContextManager[Callable[[int], None]]]
"""From a description and a count of steps to a context that yields `advance(steps)`."""


@dataclass(frozen=True)
class Sources:
    labels: np.ndarray
    """Classes or grades. For labels and numbers, strata: the rarest label, or a range."""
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
    """The run's folder, for findings. It may be handed to others, so put no image in it."""
    pictures: Path
    """A folder beside it for pictures of training images. It may not exist yet."""
    warn: Callable[[str], None]
    """Tell the user something now, and keep it with the result."""
    progress: Progress = progress
    """Shows a bar for long work. A time estimate runs only the start of such work."""

    @classmethod
    def of(cls, inputs: Tensor, labels: np.ndarray, domains: np.ndarray, key: str) -> "Sources":
        """Plain tensors, outside any run: enough to fit a translator that augments nothing."""

        def needs_a_run(*arguments: object) -> NoReturn:
            raise UserError("Augmented images and training batches exist only in a run.")

        def rows(which: np.ndarray) -> Tensor:
            return inputs[torch.from_numpy(which)]

        unavailable = (needs_a_run, needs_a_run, needs_a_run)
        place = (inputs.device, Path(), Path())
        return cls(labels, domains, rows, *unavailable, key, 0, *place, log.warning)

    def __len__(self) -> int:
        return len(self.labels)
