"""What a learner is told about a run."""

from dataclasses import dataclass
from typing import Literal

from unseen.data.strata import BINS
from unseen.learners.settings import Settings


@dataclass(frozen=True)
class Task:
    """Plain facts about a run. They are saved with the model, and hold no image."""

    settings: Settings
    classes: tuple[str, ...]
    domains: tuple[str, ...]
    """The source domains."""
    factors: dict[str, tuple[str, ...]]
    """Each further labelled nuisance factor's values among the sources."""
    inputs: Literal["pixels", "maps", "features"]
    """What `Batch.inputs` holds: images, or the cached output of frozen stages or backbone."""
    pretrained: bool
    target: str = "class"
    """What is predicted. For "labels" and "number", `classes` names the outputs."""
    scale: tuple[float, ...] = ()
    """How a number is standardised."""

    @property
    def has_classes(self) -> bool:
        return self.target in ("class", "grade")

    @property
    def strata(self) -> int:
        """No fewer than the values of `Sources.labels`."""
        return len(self.classes) if self.has_classes else max(len(self.classes) + 1, BINS)
