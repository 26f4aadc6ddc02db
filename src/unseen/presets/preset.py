"""What a preset defines."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unseen.learners.options import Choice, LogUniform, Uniform
from unseen.learners.registry import AUTO
from unseen.learners.settings import Settings

Values = dict[str, Any]
"""Settings and `method.option` values."""
Ranges = dict[str, Uniform | Choice]
DROPOUTS = Choice(0.0, 0.1, 0.5)
DECAYS = LogUniform(1e-6, 1e-2)
AS_DOMAINBED_COMPUTES = {"precision": "fp32", "deterministic": True}


@dataclass(frozen=True)
class Candidate:
    """A recipe that `auto` may choose."""

    name: str
    recipe: str
    values: Values = field(default_factory=dict)
    needs_colour: bool = False


@dataclass(frozen=True)
class Saving:
    """Something that a time limit may give up on frozen features."""

    kind: str
    words: str
    values: Values
    last_resort: bool = False
    """Whether it costs more accuracy than having fewer images does."""
    always_above: int | None = None
    """With more images than this, it is given up even without a limit."""


PLAIN = Candidate("plain training", "erm")


def is_digits(benchmark: str | None) -> bool:
    return benchmark is not None and benchmark.startswith("rotated-mnist")


def around_the_defaults(
    settings: Settings, benchmark: str | None, methods: Sequence[str]
) -> Ranges:
    decay = settings.weight_decay
    return {
        "lr": LogUniform(settings.lr / 5, settings.lr * 5),
        "batch_size": LogUniform(max(settings.batch_size / 2, 2), settings.batch_size * 2),
        "weight_decay": LogUniform(decay / 10, decay * 10) if decay else DECAYS,
        "dropout": DROPOUTS,
    }


@dataclass(frozen=True)
class Preset:
    defaults: Callable[[str | None, Sequence[str]], Values]
    """Given the benchmark's name, if the data is one, and the names in the recipe."""
    methods: Sequence[str] = ("erm", "poem", AUTO)
    """What `compare` trains unless told otherwise."""
    candidates: Sequence[Candidate] = (PLAIN,)
    """In order of preference: a later one must do clearly better to be chosen."""
    savings: Sequence[Saving] = ()
    """In the order in which a time limit takes them."""
    ranges: Callable[[Settings, str | None, Sequence[str]], Ranges] = around_the_defaults
    """From which `search` draws settings, given the default ones, the benchmark and the names."""
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """What `search --grid PRESET` tries."""
    trials_share_a_seed: bool = False
    """Whether a search's trials differ in their split alone."""
    paper: str | None = None
    """The paper in `published.csv` whose figures were measured in this setting."""

    def savings_for(self, images: int) -> Values:
        due = (s for s in self.savings if s.always_above is not None and images > s.always_above)
        return {key: value for saving in due for key, value in saving.values.items()}
