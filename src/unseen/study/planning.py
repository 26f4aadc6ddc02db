"""Deciding everything about a run, and refusing what cannot work, before any work is done."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from unseen.data.dataset import Column, Dataset
from unseen.data.splits import Split, sample_of, split
from unseen.deep.augment import known_augmentation
from unseen.deep.backbones.load import SMALL_CNN, starts_pretrained
from unseen.deep.backbones.names import split_names
from unseen.deep.backbones.pooling import OWN
from unseen.deep.core import Head, Method, Need, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.training.device import pick_device, process_count
from unseen.deep.training.own_code import code_hashes
from unseen.learners.learner import require_suitable
from unseen.learners.options import fill_options
from unseen.learners.registry import head_names, make_learner, method_class, split_recipe
from unseen.learners.settings import MACHINE_SETTINGS, Settings
from unseen.learners.variants import Variant
from unseen.linear.operating_point import OperatingPoint
from unseen.presets import default_preset, preset_named
from unseen.presets.preset import Preset
from unseen.runs.record import Choice, DataRecord, OwnCode, RunRecord, library_versions
from unseen.support import plugins
from unseen.support.errors import UserError, listing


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

    def learners(self) -> list[Method | Head]:
        return [make_learner(name, options) for name, options in self.options.items()]

    def build_recipe(self) -> Recipe:
        """The gradient methods, of which a head has none."""
        return Recipe(each for each in self.learners() if isinstance(each, Method))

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


def make_plan(
    data: Dataset,
    recipe: str,
    *,
    holdout: Sequence[str] = (),
    seed: int = 0,
    preset: str | None = None,
    edition: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """Layer the preset's, the methods' and the user's values, and check the result.

    Options of methods that are not in `recipe` are checked, then left out.
    """
    names = split_recipe(recipe)
    preset = preset or default_preset(data.benchmark)
    check_values(overrides or {})
    given_settings, given_options = _sort_values(overrides or {})
    definition = _edition_for(preset, edition, given_settings)
    values, options = _sort_values(
        definition.defaults(data.benchmark, names) | definition.savings_for(len(data))
    )
    values["edition"], preset_backbone = definition.edition, values.get("backbone", SMALL_CNN)
    if names[0] in head_names():
        values |= {"width": 0, "steps": 1}  # it is solved at once, on the features themselves
    for name in names:
        method = method_class(name)
        values |= method.preset_settings.get(preset, {})
        options[name] = {
            **method.preset_options.get(preset, {}),
            **options.get(name, {}),
            **given_options.get(name, {}),
        }
    settings = _settle(values, given_settings, preset)
    resolved = {name: asdict(make_learner(name, options[name]).options) for name in sorted(names)}
    notes = []
    if definition.paper and settings.backbone != preset_backbone:
        notes.append(
            f"{settings.backbone} is not the paper's backbone ({preset_backbone}), "
            "so this result cannot be compared with the published ones."
        )
    if data.group is not None and data.role is None and settings.split in ("domainbed", "tenth"):
        notes.append(
            f"The {settings.split} split ignores groups. --set split=stratified keeps them whole."
        )
    if (used := sample_of(data, settings.most_images).sum()) < len(data):
        notes.append(f"Only {used:,} of the {len(data):,} images were trained on or scored.")
    relevant = {key: getattr(settings, key) for key in given_settings}
    for name in names:
        relevant |= {f"{name}.{key}": resolved[name][key] for key in given_options.get(name, {})}
    held_out = tuple(data.domains[index] for index in sorted(map(data.domain_index, set(holdout))))
    plan = Plan("+".join(names), held_out, seed, settings, resolved, relevant, notes=tuple(notes))
    if hashes := code_hashes(names, settings):
        plan = replace(plan, own_code=OwnCode(hashes=hashes, plugins=plugins.loaded_files))
    rows = split_of(data, plan)
    if settings.epochs:
        plan = replace(plan, settings=_with_steps_for_epochs(settings, data, rows))
    task = task_of(data, plan, rows)
    _check_operating_point(data, task, rows)
    for learner in plan.learners():
        require_suitable(learner, task, process_count())
    return plan


def replanned(data: Dataset, plan: Plan, holdout: Sequence[str], **changes: Any) -> Plan:
    """The same way of learning, with other domains held out."""
    preset, edition, overrides = (
        plan.settings.preset,
        plan.settings.edition,
        plan.overrides | changes,
    )
    return make_plan(
        data, plan.recipe, holdout=holdout, preset=preset, edition=edition, overrides=overrides
    )


def check_values(values: Mapping[str, Any]) -> None:
    """Refuse a setting or `method.option` that is unknown, or is given a value it cannot have."""
    settings, options = _sort_values(values)
    for name, given in options.items():
        fill_options(method_class(name).options_class(), given, f"{name}.")
    known_augmentation(fill_options(Settings, settings).augment)


def split_of(data: Dataset, plan: Plan) -> Split:
    settings = plan.settings
    seed = plan.seed if settings.trial is None else settings.trial
    return split(data, plan.holdout, settings.split, seed, settings.most_images)


def task_of(data: Dataset, plan: Plan, rows: Split) -> Task:
    """Names come from the training split alone, so held-out labels cannot shape the model."""

    def seen(column: Column) -> tuple[str, ...]:
        return tuple(column.names[code] for code in np.unique(column.codes[rows.train]))

    settings, classes = plan.settings, seen(data.label)
    if len(classes) < 2:
        without = f" without {listing(plan.holdout)}" if plan.holdout else ""
        raise UserError(
            f"The training images{without} hold only the class {''.join(classes)!r}, and a "
            "classifier needs two. Check the labels with `unseen inspect`"
            + (", or choose other domains with --holdout." if plan.holdout else ".")
        )
    return Task(
        settings=settings,
        classes=classes,
        domains=seen(data.domain),
        factors={name: seen(column) for name, column in data.factors.items()},
        inputs=_input_kind(settings, plan.build_recipe()),
        pretrained=starts_pretrained(settings.backbone, settings.weights),
    )


def operating_point(task: Task) -> OperatingPoint:
    asked = task.settings
    return OperatingPoint.of(task.classes, asked.positive, asked.specificity, asked.sensitivity)


def _check_operating_point(data: Dataset, task: Task, rows: Split) -> None:
    point = operating_point(task)
    if point.rate and (kept := task.classes[point.kept_class]) not in data.label.text(
        rows.validation
    ):
        raise UserError(
            f"The operating point, {point}, is set on validation images of {kept!r}, and the "
            "sources have none. Add images of it, or leave the flag out."
        )


def _edition_for(preset: str, edition: int | None, given: Mapping[str, Any]) -> Preset:
    typed = {key: getattr(fill_options(Settings, given), key) for key in given}
    definition = preset_named(preset, typed.get("edition", edition))
    while not definition.suits(typed):
        definition = definition.earlier[-1]
    return definition


def _sort_values(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Separate settings from `method.option` values."""
    settings: dict[str, Any] = {}
    options: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        method, dot, name = key.partition(".")
        if dot:
            options.setdefault(method, {})[name] = value
        else:
            settings[key] = value
    return settings, options


def _settle(defaults: dict[str, Any], given: dict[str, Any], preset: str) -> Settings:
    if "steps" in given:
        defaults = {**defaults, "epochs": None}
    if given.get("backbone", SMALL_CNN) != SMALL_CNN:
        defaults = {**defaults, "channels": 3}
    if "image_size" in given and defaults.get("crop_size"):
        scale = fill_options(Settings, given).image_size / defaults.get("image_size", 224)
        defaults = {**defaults, "crop_size": round(defaults["crop_size"] * scale)}
    settings = fill_options(Settings, {**defaults, **given, "preset": preset})
    settings = replace(settings, augment=known_augmentation(settings.augment))
    if settings.frozen and (settings.train_from or settings.augment != "none"):
        raise UserError(
            "train_from and augment need a backbone that trains, and this run's is frozen. "
            "Use --preset finetune."
        )
    if not settings.frozen:
        if len(split_names(settings.backbone)) > 1 or given.get("pooling") not in (None, OWN):
            raise UserError(
                "Backbones side by side, and any pooling but 'own', are for frozen features, and "
                "this run's backbone trains. Use --preset quick."
            )
        settings = replace(settings, pooling=OWN)
    if settings.copies and not settings.frozen:
        raise UserError("copies stand in for augmentation on frozen features. Set augment instead.")
    if settings.channels == 1 and settings.backbone != SMALL_CNN:
        raise UserError(f"channels=1 works with {SMALL_CNN} only. Leave it at 3.")
    if len(settings.betas) != 2 or not all(0 <= beta < 1 for beta in settings.betas):
        raise UserError("betas must be two numbers from 0 to below 1, such as 0.9,0.999.")
    pick_device(settings.device)
    return settings


def _with_steps_for_epochs(settings: Settings, data: Dataset, rows: Split) -> Settings:
    sources = len(np.unique(data.domain.codes[rows.train]))
    domains = 1 if settings.sampling == "pooled" else min(sources, settings.domains_per_step)
    per_epoch = max(1, len(rows.train) // (settings.batch_size * domains))
    return replace(
        settings,
        steps=math.ceil((settings.epochs or 1) * per_epoch),
        eval_every=settings.eval_every or per_epoch,
    )


def _input_kind(settings: Settings, recipe: Recipe) -> Literal["pixels", "maps", "features"]:
    if settings.frozen:
        return "features"
    # Frozen stages' output is cached only where that cannot change what is learned.
    touches_early_stages = any(Need.PIXELS in method.needs for method in recipe) or bool(
        recipe.overriding("alter_batch", "alter_stage", "task_loss", "adapt_network")
    )
    if settings.train_from and settings.augment == "none" and not touches_early_stages:
        return "maps"
    return "pixels"
