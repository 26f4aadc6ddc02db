"""What a learner is told about a run."""

from dataclasses import dataclass
from typing import Literal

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
