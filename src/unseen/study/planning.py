"""Deciding everything about a run, and refusing what cannot work, before any work is done."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.splits import Split, sample_of
from unseen.encoders.views.auto import suitable_view
from unseen.learners.backbone_names import PINNED, SMALL_CNN, split_names
from unseen.learners.devices import process_count
from unseen.learners.learner import Family, Need, require_suitable
from unseen.learners.options import fill_options
from unseen.learners.registry import (
    AUTO,
    head_names,
    is_built_in,
    make_learner,
    method_class,
    split_recipe,
)
from unseen.learners.settings import MODEL_SETTINGS, Settings
from unseen.learners.task import Task
from unseen.linear.decision import require_max_error
from unseen.linear.operating_point import OperatingPoint
from unseen.presets import default_preset, preset_named
from unseen.runs.finish import operating_point
from unseen.runs.plan import Plan
from unseen.runs.private import shareable_backbone
from unseen.runs.record import OwnCode
from unseen.support import plugins
from unseen.support.errors import UserError
from unseen.targets import TARGETS


def make_plan(
    data: Dataset,
    recipe: str,
    *,
    holdout: Sequence[str] = (),
    seed: int = 0,
    preset: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """Layer the preset's values, `defaults`, the methods' and the user's, and check the result.

    Options of methods that are not in `recipe` are checked, then left out.
    """
    names, preset = split_recipe(recipe), preset or default_preset(data.benchmark)
    check_values(overrides or {})
    settings, options = resolved(data, names, preset, overrides or {}, defaults)
    given_settings, given_options = _sort_values(overrides or {})
    if takes_backbones_size(settings, {**(defaults or {}), **given_settings}):
        from unseen.deep.backbones.native_size import shared_native_size

        size = shared_native_size(settings.backbone) or settings.image_size
        settings = replace(settings, image_size=size)
    relevant = {key: getattr(settings, key) for key in given_settings}
    for name in names:
        relevant |= {f"{name}.{key}": options[name][key] for key in given_options.get(name, {})}
    held_out = tuple(data.domains[index] for index in sorted(map(data.domain_index, set(holdout))))
    notes = tuple(_notes(data, names, settings))
    plan = Plan("+".join(names), held_out, seed, settings, options, relevant, notes=notes)
    if (
        not all(is_built_in(method_class(name)) for name in names)
        or plugins.backbones
        or plugins.augmentations
    ):
        from unseen.deep.training.own_code import code_hashes

        if hashes := code_hashes(names, settings):
            plan = replace(plan, own_code=OwnCode(hashes=hashes, plugins=plugins.loaded_files))
    rows = plan.split(data)
    if settings.view == "auto":
        is_class = data.target == "class"
        sizes, sites = data.sizes[rows.sources], data.domain.codes[rows.sources]
        # Tiles find a small thing that decides a class. A count or a grade is of the whole image.
        view: Any = suitable_view(sizes, sites, settings.image_size) if is_class else "square"
        plan = replace(plan, settings=replace(settings, view=view))
    if settings.epochs:
        plan = replace(plan, settings=_with_steps_for_epochs(plan.settings, data, rows))
    if plan.closed_form:
        task = plan.task(data, rows)
    else:
        from unseen.deep.training.task import network_task

        task = network_task(data, plan, rows)
    _check_decisions(data, plan, task, rows)
    for learner in plan.learners():
        require_suitable(learner, task, process_count())
    return plan


def resolved(
    data: Dataset,
    names: Sequence[str],
    preset: str,
    overrides: Mapping[str, Any],
    defaults: Mapping[str, Any] | None = None,
) -> tuple[Settings, dict[str, dict[str, Any]]]:
    """Every setting, and every option of these methods."""
    definition = preset_named(preset)
    usual = definition.defaults(data.benchmark, names) | definition.savings_for(len(data))
    values, options = _sort_values({**usual, **(defaults or {})})
    given_settings, given_options = _sort_values(overrides)
    is_head = names[0] in head_names()
    values |= {"width": 0, "steps": 1} if is_head else {"refit": False}
    for name in names:
        method = method_class(name)
        values |= method.preset_settings.get(preset, {})
        options[name] = {
            **method.preset_options.get(preset, {}),
            **options.get(name, {}),
            **given_options.get(name, {}),
        }
    if data.target != "class" and values.get("pooling") == "rich":
        values["pooling"] = "means"  # A count, a grade or a finding is of the whole image.
    if data.target == "number":  # A crop changes a count, a flip an angle, and a tint a colour.
        values["augment"] = "none"
    filled = {name: asdict(make_learner(name, options[name]).options) for name in sorted(names)}
    return _settle(values, given_settings, preset), filled


def takes_backbones_size(settings: Settings, given: Mapping[str, Any]) -> bool:
    """A frozen backbone cannot adapt to another size. The default ones have the default size."""
    is_default = set(split_names(settings.backbone)) <= PINNED.keys()
    return settings.frozen and not is_default and "image_size" not in given


def replanned(data: Dataset, plan: Plan, holdout: Sequence[str], **changes: Any) -> Plan:
    """The same way of learning, with other domains held out."""
    same = {name: getattr(plan.settings, name) for name in MODEL_SETTINGS - plan.overrides.keys()}
    preset, given = plan.settings.preset, plan.overrides | changes
    return make_plan(
        data, plan.recipe, holdout=holdout, preset=preset, defaults=same, overrides=given
    )


def redraws_images(name: str) -> bool:
    """Whether a method trains on translations of the pixels, which may show another number."""
    if name == AUTO:
        return False
    method = method_class(name)
    return method.family is Family.TRANSLATION and Need.PIXELS in method.needs


def _notes(data: Dataset, names: Sequence[str], settings: Settings) -> Iterator[str]:
    definition = preset_named(settings.preset)
    usual = definition.defaults(data.benchmark, names).get("backbone", SMALL_CNN)
    if definition.paper and settings.backbone != usual:
        yield (
            f"{shareable_backbone(settings.backbone)} is not the paper's backbone ({usual}), "
            "so this result cannot be compared with the published ones."
        )
    if data.group is not None and data.role is None and settings.split in ("domainbed", "tenth"):
        yield f"The {settings.split} split ignores groups. --set split=stratified keeps them whole."
    if data.target == "number" and (settings.augment != "none" or any(map(redraws_images, names))):
        yield (
            "Training alters the images, and keeps their numbers. Check that this is right: a crop "
            "changes a count, and a flip or a warp changes an angle."
        )
    if (used := sample_of(data, settings.most_images).sum()) < len(data):
        yield f"Only {used:,} of the {len(data):,} images were trained on or scored."


def check_values(values: Mapping[str, Any]) -> None:
    """Refuse a setting or `method.option` that is unknown, or is given a value it cannot have."""
    settings, options = _sort_values(values)
    for name, given in options.items():
        fill_options(method_class(name).options_class(), given, f"{name}.")
    _augmentation(fill_options(Settings, settings).augment)


def _augmentation(name: str) -> str:
    if name == "none":
        return name
    from unseen.deep.augment import known_augmentation

    return known_augmentation(name)


def _check_decisions(data: Dataset, plan: Plan, task: Task, rows: Split) -> None:
    require_max_error(plan.settings.max_error)
    target, settings = TARGETS[task.target], plan.settings
    target.require_classes(settings.positive, settings.specificity, settings.sensitivity)
    point = operating_point(task.classes, settings) if task.has_classes else OperatingPoint()
    if settings.pool == "any":
        target.sought(point, len(task.classes))
    if settings.copies and task.target != "class":
        raise UserError(f"copies are made for classes. Leave them out with --target {task.target}.")
    scored = data.label.text(rows.sources if plan.closed_form else rows.validation)
    if point.rate and (kept := task.classes[point.kept_class]) not in scored:
        raise UserError(
            f"The operating point, {point}, is set on validation images of {kept!r}, and the "
            "sources have none. Add images of it, or leave the flag out."
        )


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
    settings = replace(settings, augment=_augmentation(settings.augment))
    if settings.frozen and (settings.train_from or settings.augment != "none"):
        raise UserError(
            "train_from and augment need a backbone that trains, and this run's is frozen. "
            "Use --preset finetune."
        )
    if defaults.get("frozen") and not settings.frozen:
        raise UserError(
            f"The {preset} preset keeps its backbone frozen, and its learning rate would ruin one. "
            "To train a backbone, use --preset finetune in place of frozen=false."
        )
    if not settings.frozen:
        if len(split_names(settings.backbone)) > 1 or given.get("pooling") not in (None, "own"):
            raise UserError(
                "Backbones side by side, and any pooling but 'own', are for frozen features, and "
                "this run's backbone trains. Use --preset quick."
            )
        settings = replace(settings, pooling="own")
    if settings.view != "square" and (settings.copies or not settings.frozen):
        if settings.view != "auto":
            raise UserError(
                f"--view {settings.view} is for a frozen backbone without copies. Use "
                "--preset quick, or show this network more detail with --image-size."
            )
        settings = replace(settings, view="square")
    if settings.copies and not settings.frozen:
        raise UserError("copies stand in for augmentation on frozen features. Set augment instead.")
    if settings.channels == 1 and settings.backbone != SMALL_CNN:
        raise UserError(f"channels=1 works with {SMALL_CNN} only. Leave it at 3.")
    if len(settings.betas) != 2 or not all(0 <= beta < 1 for beta in settings.betas):
        raise UserError("betas must be two numbers from 0 to below 1, such as 0.9,0.999.")
    if settings.device not in ("auto", "cpu"):
        from unseen.deep.training.device import pick_device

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
