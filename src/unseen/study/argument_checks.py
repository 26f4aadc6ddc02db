"""Catching mistakes in what was asked for, where possible before the data takes minutes to read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from unseen.learners.registry import AUTO, split_recipe
from unseen.learners.variants import parse_variant, split_outside_brackets
from unseen.presets import preset_named
from unseen.runs.stored import StoredRun
from unseen.study.planning import check_values
from unseen.support.errors import UserError, listing
from unseen.support.progress import log

_OF_DESCENT = {"steps", "epochs", "batch_size", "sampling", "dropout"}
_OF_DESCENT |= {"optimizer", "lr", "weight_decay", "betas", "schedule"}


def listed_recipes(methods: str | Iterable[str] | None) -> list[str]:
    """The recipes in a text such as "erm, poem+swad", or in a list."""
    listed = split_outside_brackets(methods, ",") if isinstance(methods, str) else methods or ()
    return [parse_variant(recipe).text for recipe in listed if recipe.strip()]


def check_arguments(
    recipes: Sequence[str], preset: str | None, overrides: Mapping[str, Any]
) -> None:
    """Refuse unknown names, bad values, and options that none of the `recipes`, if any, takes."""
    if preset is not None:
        preset_named(preset)
    if "preset" in overrides:
        raise UserError("The preset is not a setting. Choose it with --preset.")
    variants = list(map(parse_variant, recipes))
    for variant in variants:
        if variant.values:
            check_arguments([variant.recipe], preset, variant.values)
    by_hand = [variant.recipe for variant in variants if variant.recipe != AUTO]
    used = {name for recipe in by_hand for name in split_recipe(recipe)}
    for key in overrides:
        method, dot, _ = key.partition(".")
        if dot and method.lower() == AUTO:
            raise UserError(f"{AUTO} has no options. Drop {key}, or name a method and set its own.")
        if dot and split_recipe(method) and recipes and method not in used:
            raise UserError(
                f"{key} is an option of {method}, which is not among the methods to train "
                f"({', '.join(recipes)}). Name it, or drop the option."
            )
    check_values(overrides)


def warn_of_idle_settings(run: StoredRun) -> None:
    """Someone who raises `--steps` should not be left to wonder why nothing changes."""
    idle = sorted(_OF_DESCENT & set(run.record.overrides))
    if idle and run.record.closed_form:
        log.warning(
            "%s takes no gradient step, so %s had no effect. --method erm takes them.",
            run.record.recipe,
            listing(idle),
        )
