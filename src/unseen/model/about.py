"""What `model.json` says of a model: what it takes, what it answers, and the evidence on it."""

from dataclasses import dataclass, field
from logging import INFO, WARNING
from typing import Literal

from pydantic import BaseModel, ConfigDict

from unseen.data.images.intensity import IntensityRule
from unseen.stats.verdict import Verdict
from unseen.support.progress import log

Range = tuple[float, float, float]
"""A score, and the low and high ends of its 95% interval."""


@dataclass(frozen=True)
class Performance:
    """Scores on images that the scoring fit did not train on."""

    title: str
    """Which images, such as "Test set"."""
    tested: int
    """How many images, or with `--per` how many patients or parts."""
    scores: dict[str, Range]
    """By metric."""
    images: dict[str, int]
    recalls: dict[str, Range]
    """By class, for the classes that have images here."""
    referred: float
    error_among_answers: float | None
    """None if every image was referred."""
    precisions: dict[str, Range] = field(default_factory=dict)
    """How often each answer was right, at the shares of the classes in `images`."""


class About(BaseModel):
    """It goes to other organisations, so nothing here may name a file or a patient."""

    model_config = ConfigDict(frozen=True)

    target: str = "class"
    """A key of `TARGETS`."""
    classes: list[str]
    """The classes, grades or labels, or the name of the number."""
    grades: list[str] = []
    """All the grades in order, with any that no training image had."""
    pool: Literal["mean", "any"] = "mean"
    """How `--per` joins images, unless `--pool` says otherwise."""
    renames: dict[str, str | None] = {}
    """Other names for the classes, from the `rename` given in training."""

    view: str = "square"
    """How a picture becomes the model's input. The encoder applies it."""
    image_size: int
    intensity: IntensityRule = IntensityRule()

    method: str
    backbone: str
    version: str
    """The release that trained it."""
    date: str | None = None
    intended_use: str | None = None
    sources: dict[str, int | None]
    """The number of images from each training site, where it is known."""
    class_counts: dict[str, int] = {}
    patients: int | None = None
    """The number of groups among those images, if the data had groups."""

    verdict: Verdict
    performance: list[Performance] = []
    notes: list[str] = []
    adaptation: list[str] = []
    """For a model that was adapted to one site: what was done, in sentences."""

    def log_verdict(self) -> None:
        """For whoever starts to use the model. A weak verdict is a warning."""
        before = "Before it was adapted, the model had this verdict. " if self.adaptation else ""
        log.log(WARNING if self.verdict.is_weak else INFO, "%s%s", before, self.verdict)
