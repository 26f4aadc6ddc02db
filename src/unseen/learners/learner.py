"""What gradient methods and closed-form heads have in common: a name, options and needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

from unseen.learners.options import Choice, Uniform
from unseen.learners.task import Task
from unseen.support.errors import Unsuitable

Protocol = Mapping[str, tuple[Any, Uniform | Choice]]
"""The default and the search range of some settings and `method.option` values."""


class Need(Enum):
    """What a learner cannot work without. It is checked before any work is done."""

    PIXELS = "pixels"
    STAGES = "stages"
    FEATURES = "features"
    PRETRAINED = "pretrained"
    DOMAINS = "domains"
    PAIRS = "pairs"
    ONE_PROCESS = "one process"


class Family(Enum):
    """The headings under which methods are listed."""

    BASELINE = "Baselines and weight averages"
    ALIGNMENT = "Aligned features"
    RISK = "Even risks"
    ADVERSARY = "Adversaries"
    IMAGES = "Altered images"
    FEATURES = "Altered features or heads"
    GRADIENTS = "Agreeing gradients and meta-learning"
    FACTORS = "Separated factors"
    CONTEXT = "Adapting to a batch"
    TRANSLATION = "Translation between domains"
    HEAD = "Closed-form heads"
    OTHER = "Others"


@dataclass(frozen=True)
class NoOptions:
    pass


class Learner:
    name: ClassVar[str]
    is_head: ClassVar[bool] = False
    paper: ClassVar[str] = ""
    family: ClassVar[Family] = Family.OTHER
    needs: ClassVar[frozenset[Need]] = frozenset()
    any_target: ClassVar[bool] = False
    """Whether it also learns labels and numbers. Otherwise it needs one class for each image."""
    preset_options: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Defaults of its options that differ under a preset."""
    preset_settings: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Defaults of the run's settings that it changes under a preset."""

    domainbed_name: ClassVar[str | None] = None
    """What DomainBed calls it, if it has it."""
    domainbed_names: ClassVar[Mapping[str, str]] = {}
    """The option that each of its hyperparameters there sets."""
    domainbed_settings: ClassVar[Mapping[str, str]] = {}
    """The same for those that set one of the run's settings."""
    domainbed_fixed: ClassVar[Mapping[str, Any]] = {}
    """The one value that each of the others may have, or `...` where it has no effect."""

    options: Any

    def __init__(self, options: Any = None) -> None:
        super().__init__()
        self.options = self.options_class()() if options is None else options

    @classmethod
    def options_class(cls) -> type:
        return getattr(cls, "Options", NoOptions)

    @classmethod
    def protocol(cls, benchmark: str | None) -> Protocol:
        """Where DomainBed gives it settings of its own, or options that depend on the data."""
        return {}

    def check(self, task: Task) -> None:
        """Raise `Unsuitable` for what `needs` cannot express."""


def require_suitable(learner: Learner, task: Task, processes: int = 1) -> None:
    if not (task.has_classes or learner.any_target):
        raise Unsuitable(
            f"{learner.name} needs one class for each image, so it cannot learn --target "
            f"{task.target}. Use auto, or a method such as erm, poem, swad, miro or coral."
        )
    for need in Need:
        if need in learner.needs and (reason := _unmet(need, task, processes)):
            raise Unsuitable(f"{learner.name} {reason}")
    learner.check(task)


def _unmet(need: Need, task: Task, processes: int) -> str | None:
    settings = task.settings
    trainable = "Use --preset finetune, or --preset scratch for small images."
    match need:
        case Need.PIXELS if task.inputs == "features":
            return (
                f"needs pixels, and the {settings.preset} preset has frozen features. {trainable}"
            )
        case Need.STAGES if task.inputs == "features":
            return f"works inside the backbone, which {settings.preset} freezes. {trainable}"
        case Need.FEATURES if task.inputs != "features":
            return "works on frozen features. Use --preset quick."
        case Need.PRETRAINED if not task.pretrained:
            return (
                f"needs pretrained weights, and {settings.backbone} starts from random ones. "
                "Use --preset finetune."
            )
        case Need.DOMAINS if len(task.domains) < 2:
            return (
                "learns from the differences between source domains, and there is only one "
                f"({task.domains[0]}). Add a domain, or use a method such as erm or swad."
            )
        case Need.PAIRS if settings.batch_size < 2 or settings.sampling == "pooled":
            return (
                "needs two images of each domain in a step. "
                "Set batch_size to 2 or more, and a sampling other than pooled."
            )
        case Need.ONE_PROCESS if processes > 1:
            return "cannot be distributed. Run it in one process, without torchrun."
    return None
