"""What a run's `config.json` and `result.json` hold, validated, and when two runs are the same."""

from dataclasses import asdict
from functools import cache
from importlib import metadata
from typing import Any

from pydantic import BaseModel, ConfigDict

from unseen.data.dataset import Dataset, Problem
from unseen.learners.registry import AUTO, head_names
from unseen.learners.settings import MACHINE_SETTINGS, Settings
from unseen.learners.variants import Variant
from unseen.support.version import __version__

FORMAT = 2
_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "numpy", "pillow", "onnxruntime")
_NOT_SET = "not set"


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class DataRecord(_Stored):
    name: str
    fingerprint: str
    origin: dict[str, Any] | None
    """`load_data`'s arguments, `source` among them."""
    benchmark: str | None
    estimated_domains: bool
    counts: dict[str, dict[str, int]]
    """Images by domain and class."""
    problems: list[Problem]
    target: str = "class"
    is_pooled: bool = False
    """Whether `--per` gives one answer for each patient or part."""

    @classmethod
    def of(cls, data: Dataset) -> "DataRecord":
        return cls(
            name=data.name,
            fingerprint=data.fingerprint,
            origin=data.origin,
            benchmark=data.benchmark,
            estimated_domains=data.estimated_domains,
            counts={
                domain: {name: n for name, n in zip(data.classes, row, strict=True) if n}
                for domain, row in zip(data.domains, data.counts().tolist(), strict=True)
            },
            problems=list(data.problems),
            target=data.target,
            is_pooled=data.per is not None,
        )


class OwnCode(_Stored):
    """The user's methods, backbone and augmentation in a run."""

    hashes: dict[str, str] = {}
    plugins: list[str] = []
    """The files that were loaded with --plugin."""


class RunRecord(_Stored):
    format: int = FORMAT
    method: str
    """What was asked for."""
    recipe: str
    """What was trained. It differs from `method` where that is "auto"."""
    holdout: tuple[str, ...]
    seed: int
    settings: Settings
    options: dict[str, dict[str, Any]]
    overrides: dict[str, Any]
    """The settings and `method.option` values that the user gave."""
    data: DataRecord
    variant: Variant | None = None
    """The method as it was asked for, if that gave it values in brackets."""
    own_code: OwnCode | None = None
    versions: dict[str, str] = {}
    tags: dict[str, Any]
    """What a sweep wants remembered of the run, such as its place in a search."""

    @property
    def methods(self) -> tuple[str, ...]:
        """The names in the recipe."""
        return tuple(self.recipe.split("+"))

    @property
    def name(self) -> str:
        """`method`, spelled one way for "poem+swad" and "swad+poem"."""
        return "+".join(sorted(self.method.split("+")))

    @property
    def is_auto(self) -> bool:
        return self.method == AUTO

    @property
    def closed_form(self) -> bool:
        return self.recipe in head_names()

    @property
    def model(self) -> str:
        """What runs must share for their methods to be compared, in words."""
        weights = f" (weights: {self.settings.weights})" if self.settings.weights else ""
        return f"preset {self.settings.preset}, {self.settings.backbone}{weights}"

    @property
    def title(self) -> str:
        return f"{self.data.name}: {self.model}"

    @property
    def given(self) -> dict[str, Any]:
        """What the user set that bears on the result."""
        identity = self.identity()
        return {key: value for key, value in self.overrides.items() if key in identity}

    def identity(self) -> dict[str, Any]:
        """All that decides the result, but for the data."""
        values = asdict(self.settings)
        if self.method != self.recipe:  # the recipe follows from the preset and what the user gave
            values = {"preset": values["preset"], **self.overrides}
        else:
            for method, options in self.options.items():
                values |= {f"{method}.{name}": value for name, value in options.items()}
        run = {"method": self.name, "holdout": list(self.holdout), "seed": self.seed}
        return run | {key: value for key, value in values.items() if key not in MACHINE_SETTINGS}

    def edited_in(self, other: "RunRecord") -> list[str]:
        """The user's code that both runs use, and that is not the same in both."""
        if self.own_code is None or other.own_code is None:
            return []
        then, now = self.own_code.hashes, other.own_code.hashes
        # A method of the user's may since have taken a built-in one's place, or left it.
        shared = (then.keys() & now.keys()) | (set(self.methods) & set(other.methods))
        return sorted(name for name in shared if then.get(name) != now.get(name))

    def changes_in(self, other: "RunRecord", but: frozenset[str] = frozenset()) -> list[str]:
        """How `other` differs from this, in words."""
        then, now = self.identity(), other.identity()
        # An option that a method has since gained or lost is no difference.
        keys = {**then, **now} if self.is_auto and other.is_auto else [k for k in then if k in now]
        pairs = {
            key: (then.get(key, _NOT_SET), now.get(key, _NOT_SET)) for key in keys if key not in but
        }
        return [f"{key} was {was}, is {new}" for key, (was, new) in pairs.items() if was != new]


class DomainScore(_Stored):
    images: int
    accuracy: float
    """For labels, the share of images with every label right. For a number, the coverage."""
    balanced_accuracy: float | None
    extra: dict[str, float]
    """Accuracy on further test sets, such as "unseen digits"."""
    scores: dict[str, float | None] = {}
    """For labels, grades and numbers, each of their metrics."""


class Choice(_Stored):
    chosen: str
    candidates: dict[str, float]
    """Each one's score on source folds; none where there were no trials."""


class Validation(_Stored):
    """How a run did on the validation images of its sources."""

    images: dict[str, int]
    correct: dict[str, int]
    """By class. One without an image was never validated."""
    copies: int
    """How many of them are near-duplicates of an image that their fit trained on."""

    @property
    def recalls(self) -> dict[str, float]:
        return {name: self.correct[name] / n for name, n in self.images.items() if n}

    @property
    def missing(self) -> list[str]:
        return [name for name, count in self.images.items() if not count]


class Outcome(_Stored):
    format: int = FORMAT
    seconds: float
    selected_step: int
    source_accuracy: float | None
    """The mean over source domains on their validation images, if there are any. For labels,
    grades and numbers it is AUROC, kappa and Spearman's correlation."""
    classes: list[str]
    """What the model can predict: the classes of the sources' training split."""
    domains: dict[str, DomainScore]
    """Each held-out domain's score."""
    notes: list[str]
    accuracies: dict[str, dict[str, float | None]] | None = None
    """With `score_all_domains`, those of final weights that no record of the metrics scored."""
    choice: Choice | None = None
    """What `auto` chose."""
    validation: Validation | None = None
    test: DomainScore | None = None
    """On the data's own test folder or split."""

    def as_stored(self) -> dict[str, Any]:
        absent = {name for name in ("accuracies", "choice", "test") if getattr(self, name) is None}
        return self.model_dump(exclude=absent)


@cache
def library_versions() -> dict[str, str]:
    return {"unseen": __version__, **{name: metadata.version(name) for name in _LIBRARIES}}
