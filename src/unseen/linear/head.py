"""The second kind of learner: a linear head on frozen features, solved in closed form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unseen.learners.learner import Family, Learner, Need
from unseen.learners.task import Task
from unseen.support.errors import Unsuitable


@dataclass(frozen=True)
class Anchors:
    """Where a backbone that reads text puts the classes' names."""

    columns: slice
    directions: Tensor
    """A unit row for each class, in the backbone's own scale."""


@dataclass(frozen=True)
class FrozenSources:
    """The source images that a head is fitted on: all the data that it can reach."""

    task: Task
    labels: np.ndarray
    domains: np.ndarray
    features: Callable[[np.ndarray], Tensor]
    """These rows' standardised features, on the CPU."""
    scale: Tensor
    """What each feature was divided by."""
    parts: Mapping[str, slice]
    """The columns of each backbone's each pooling."""
    anchors: Callable[[], list[Anchors]]
    """Those of each backbone that reads text."""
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
