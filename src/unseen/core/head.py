"""The second kind of learner: a linear head on frozen features, solved in closed form."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unseen.core.learner import Family, Learner, Need
from unseen.core.setup import Task
from unseen.support.errors import Unsuitable


@dataclass(frozen=True)
class FrozenSources:
    """The source images that a head is fitted on: all the data that it can reach."""

    task: Task
    labels: np.ndarray
    domains: np.ndarray
    features: Callable[[np.ndarray], Tensor]
    """These rows' standardised features, on the CPU."""
    restyled: Callable[[int], tuple[np.ndarray, Tensor]]
    """Up to that many strongly augmented copies: their originals' rows, and their features."""

    def __len__(self) -> int:
        return len(self.labels)


class Head(Learner):
    """Options go in a nested frozen dataclass named `Options`."""

    family = Family.HEAD
    needs = frozenset({Need.FEATURES})

    def check(self, task: Task) -> None:
        if task.settings.width:
            raise Unsuitable(
                f"{self.name} takes the frozen features as they are. Use --set width=0."
            )

    def solve(self, sources: FrozenSources) -> tuple[Tensor, Tensor]:
        """The weight (classes × features) and bias that turn standardised features into logits."""
        raise NotImplementedError
