"""The configurations of a search: DomainBed's seeded random draws, or the points of a grid."""

import dataclasses
import itertools
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unseen.data.splits import domainbed_seed
from unseen.learners.options import Choice
from unseen.learners.registry import method_class
from unseen.presets import preset_named
from unseen.runs.plan import Plan


def domainbed_names(methods: Sequence[str]) -> dict[str, str]:
    """Our setting or `method.option` for each hyperparameter of DomainBed's that these have."""
    names = {name: name for name in ("lr", "batch_size", "weight_decay")}
    names["resnet_dropout"] = "dropout"
    for method in methods:
        learner = method_class(method)
        renamed = learner.domainbed_settings
        names = {theirs: ours for theirs, ours in names.items() if ours not in renamed.values()}
        names |= renamed
        names |= {name: f"{method}.{option}" for name, option in learner.domainbed_names.items()}
    return names


def draw(defaults: Plan, benchmark: str | None, configuration: int, trial: int) -> dict[str, Any]:
    """One configuration's values. Number 0 is the defaults, and so has none."""
    if configuration == 0:
        return {}
    theirs = {ours: name for name, ours in domainbed_names(list(defaults.options)).items()}
    seed = domainbed_seed(configuration, trial)

    def generator(key: str) -> np.random.RandomState:
        return np.random.RandomState(domainbed_seed(seed, theirs.get(key, key)))

    settings, whole = defaults.settings, {"batch_size"}
    preset = preset_named(settings.preset)
    ranges = preset.ranges(settings, benchmark, list(defaults.options))
    for method in defaults.options:
        schema = method_class(method).options_class()
        hints = typing.get_type_hints(schema)
        for option in dataclasses.fields(schema):
            key, hint = f"{method}.{option.name}", hints[option.name]
            if search := option.metadata.get("search"):
                shares_range = theirs.get(key) == "lr_d" and theirs["lr"] == "lr_g"
                ranges.setdefault(key, ranges["lr"] if shares_range else search)
            whole |= {key} if int in (hint, *typing.get_args(hint)) else set()
    values = {key: search.draw(generator(key)) for key, search in ranges.items()}
    values |= {key: int(values[key]) for key in whole & set(values)}
    if theirs["lr"] == "lr_g" and settings.preset == "domainbed":
        values["betas"] = (Choice(0.0, 0.5).draw(generator("beta1")), settings.betas[1])
    return values


def grid_points(grid: Mapping[str, Sequence[Any]], methods: Sequence[str]) -> list[dict[str, Any]]:
    """Every combination of the values that concern these methods."""
    axes = {k: v for k, v in grid.items() if "." not in k or k.partition(".")[0] in methods}
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
