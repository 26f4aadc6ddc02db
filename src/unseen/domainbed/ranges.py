"""The configurations of a search: DomainBed's seeded random draws, or the points of a grid."""

import dataclasses
import itertools
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unseen.core.options import Choice, LogUniform, Uniform
from unseen.core.registry import method_class
from unseen.data.splits import domainbed_seed
from unseen.presets import is_digits
from unseen.training.plan import Plan

_DROPOUT = Choice(0.0, 0.1, 0.5)
_DECAY = LogUniform(1e-6, 1e-2)
_PROTOCOL_PRESETS = ("domainbed", "poem-paper")


def domainbed_names(methods: Sequence[str]) -> dict[str, str]:
    """Our setting or `method.option` for each hyperparameter of DomainBed's that these have."""
    names = {name: name for name in ("lr", "batch_size", "weight_decay")}
    names["resnet_dropout"] = "dropout"
    for method in methods:
        theirs = getattr(method_class(method), "domainbed_names", {})
        names |= {name: f"{method}.{option}" for name, option in theirs.items()}
    if "lr_d" in names:  # with a discriminator, the classifier's values go by other names
        names |= {"lr_g": names.pop("lr"), "weight_decay_g": names.pop("weight_decay")}
    return names


def draw(defaults: Plan, benchmark: str | None, configuration: int, trial: int) -> dict[str, Any]:
    """One configuration's values. Number 0 is the defaults, and so has none."""
    if configuration == 0:
        return {}
    theirs = {ours: name for name, ours in domainbed_names(list(defaults.options)).items()}
    seed = domainbed_seed(configuration, trial)

    def generator(key: str) -> np.random.RandomState:
        return np.random.RandomState(domainbed_seed(seed, theirs.get(key, key)))

    ranges, whole = _setting_ranges(defaults, benchmark), {"batch_size"}
    for method in defaults.options:
        schema = method_class(method).options_class()
        hints = typing.get_type_hints(schema)
        for option in dataclasses.fields(schema):
            key, hint = f"{method}.{option.name}", hints[option.name]
            if search := option.metadata.get("search"):
                ranges[key] = ranges["lr"] if theirs.get(key) == "lr_d" else search
                whole |= {key} if int in (hint, *typing.get_args(hint)) else set()
    values = {key: search.draw(generator(key)) for key, search in ranges.items()}
    values |= {key: int(values[key]) for key in whole & set(values)}
    if theirs["lr"] == "lr_g" and defaults.settings.preset == "domainbed":
        values["betas"] = (Choice(0.0, 0.5).draw(generator("beta1")), defaults.settings.betas[1])
    return values


def grid_points(grid: Mapping[str, Sequence[Any]], methods: Sequence[str]) -> list[dict[str, Any]]:
    """Every combination of the values that concern these methods."""
    axes = {k: v for k, v in grid.items() if "." not in k or k.partition(".")[0] in methods}
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]


def _setting_ranges(defaults: Plan, benchmark: str | None) -> dict[str, Uniform | Choice]:
    settings = defaults.settings
    if settings.preset not in _PROTOCOL_PRESETS:
        # The protocol's ranges suit a pretrained ResNet. Other presets vary their own values.
        decay = settings.weight_decay
        return {
            "lr": LogUniform(settings.lr / 5, settings.lr * 5),
            "batch_size": LogUniform(max(settings.batch_size / 2, 2), settings.batch_size * 2),
            "weight_decay": LogUniform(decay / 10, decay * 10) if decay else _DECAY,
            "dropout": _DROPOUT,
        }
    if is_digits(benchmark):
        return {"lr": LogUniform(10**-4.5, 10**-2.5), "batch_size": LogUniform(2**3, 2**9)}
    batch = LogUniform(2**3, 2**5 if benchmark == "domainnet" else 2**5.5)
    return {
        "lr": LogUniform(1e-5, 10**-3.5),
        "batch_size": Choice(8) if "arm" in defaults.options else batch,
        "weight_decay": _DECAY,
        "dropout": _DROPOUT,
    }
