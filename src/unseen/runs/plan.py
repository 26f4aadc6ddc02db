"""Everything that decides a run, before any work is done. `study/planning.py` makes one."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from unseen.data.dataset import Column, Dataset
from unseen.data.images.intensity import IntensityRule
from unseen.data.intensity import rule_for
from unseen.data.splits import Split, split
from unseen.learners.backbone_names import starts_pretrained
from unseen.learners.registry import head_names, make_learner
from unseen.learners.settings import MACHINE_SETTINGS, Settings
from unseen.learners.task import Task
from unseen.learners.variants import Variant
from unseen.runs.record import Choice, DataRecord, OwnCode, RunRecord, library_versions
from unseen.support.errors import listing
from unseen.targets import TARGETS


@dataclass(frozen=True)
class Plan:
    recipe: str
    holdout: tuple[str, ...]
    seed: int
    settings: Settings
    options: dict[str, dict[str, Any]]
    """Every option of each method in the recipe."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """What the user set, as far as it concerns this recipe."""
    tags: dict[str, Any] = field(default_factory=dict)
    alias: str | None = None
    """The name under which results appear, if not the recipe's."""
    notes: tuple[str, ...] = ()
    choice: Choice | None = None
    variant: Variant | None = None
    own_code: OwnCode = field(default_factory=OwnCode)
    stored_split: Split | None = None
    """That of a run which has begun, whatever the splitter would draw today."""

    @classmethod
    def of(cls, record: RunRecord) -> "Plan":
        """The plan of a stored run."""
        choice = record.tags.get("choice")
        return cls(
            record.recipe,
            record.holdout,
            record.seed,
            record.settings,
            record.options,
            record.overrides,
            record.tags,
            alias=record.method,
            choice=choice and Choice(**choice),
            variant=record.variant,
            own_code=record.own_code or OwnCode(),
        )

    @property
    def name(self) -> str:
        return self.alias or self.recipe

    @property
    def learning(self) -> list[Any]:
        """What is fitted and how, whatever the fold, the seed and the machine."""
        settings = {k: v for k, v in asdict(self.settings).items() if k not in MACHINE_SETTINGS}
        return [self.recipe, settings, self.options, *self.own_code.hashes.values()]

    @property
    def closed_form(self) -> bool:
        return self.recipe in head_names()

    def learners(self) -> list[Any]:
        """One head, or the gradient methods."""
        return [make_learner(name, options) for name, options in self.options.items()]

    def split(self, data: Dataset) -> Split:
        settings = self.settings
        seed = self.seed if settings.trial is None else settings.trial
        return self.stored_split or split(
            data, self.holdout, settings.split, seed, settings.most_images
        )

    def task(self, data: Dataset, rows: Split) -> Task:
        """Names come from the training split alone, so held-out labels cannot shape the model."""

        def seen(column: Column) -> tuple[str, ...]:
            return tuple(column.names[code] for code in np.unique(column.codes[rows.train]))

        target = TARGETS[data.target]
        classes = target.outputs(data, rows.train, listing(self.holdout) if self.holdout else "")
        return Task(
            settings=self.settings,
            classes=classes,
            domains=seen(data.domain),
            factors={name: seen(column) for name, column in data.factors.items()},
            inputs="features" if self.settings.frozen else "pixels",
            pretrained=starts_pretrained(self.settings.backbone, self.settings.weights),
            target=data.target,
            scale=target.scale(data.truth[rows.train]),
        )

    def intensity(self, data: Dataset, rows: Split) -> IntensityRule:
        """How images of more than 8 bits are scaled. It is learned from the sources alone."""
        if self.settings.intensity == "per-image":
            return IntensityRule.per_image()
        return rule_for(data, rows.sources)

    def record(self, data: Dataset) -> RunRecord:
        record = RunRecord(
            method=self.name,
            recipe=self.recipe,
            holdout=self.holdout,
            seed=self.seed,
            settings=self.settings,
            options=self.options,
            overrides=self.overrides,
            data=DataRecord.of(data),
            variant=self.variant,
            own_code=self.own_code,
            versions=library_versions(),
            tags=self.tags | ({"choice": self.choice.model_dump()} if self.choice else {}),
        )
        # As it will be read back: tuples become lists.
        return RunRecord.model_validate(json.loads(json.dumps(record.model_dump())))
