"""DomainBed's `--hparams`, in our settings and options."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from unseen.domainbed.ranges import domainbed_names
from unseen.learners.registry import method_class, method_names, split_recipe
from unseen.learners.settings import Settings
from unseen.support.errors import UserError, unknown_name

_SWITCHES: dict[tuple[str, bool], dict[str, Any]] = {
    ("data_augmentation", False): {"augment": "none", "augment_validation": False},
    ("class_balanced", True): {"sampling": "balanced"},
    ("resnet50_augmix", True): {"backbone": "timm/resnet50.ram_in1k"},
    ("resnet18", True): {"backbone": "torchvision/resnet18"},
}
_ONLY_OFF = ("nonlinear_classifier", "vit", "dinov2", "vit_attn_tune", "lars")
_WITHOUT_EFFECT = ("vit_dropout", "linear_steps")


def given_hparams(text: str | None) -> dict[str, Any]:
    try:
        hparams = json.loads(text or "{}")
    except ValueError:
        hparams = None
    if not isinstance(hparams, dict):
        raise UserError(f"--hparams takes a JSON object such as '{{\"lr\": 1e-4}}', not {text!r}.")
    return hparams


def translate(hparams: Mapping[str, Any], recipe: str) -> dict[str, Any]:
    """Our own setting and `method.option` names are accepted beside DomainBed's."""
    methods = split_recipe(recipe)
    names = domainbed_names(methods)
    fixed = {k: v for method in methods for k, v in method_class(method).domainbed_fixed.items()}
    values: dict[str, Any] = {}
    for (name, state), changes in _SWITCHES.items():
        if name in hparams and bool(hparams[name]) == state:
            values |= changes
    for name, value in hparams.items():
        if name in _ONLY_OFF and value:
            raise UserError(
                f"unseen has no {name}. Leave it out; another model is named as in "
                '--hparams \'{"backbone": "facebook/dinov2-small"}\'.'
            )
        if name in names:
            values[names[name]] = (value, 0.9) if name == "beta1" else value
        elif name in fixed:
            if fixed[name] not in (value, ...):
                raise UserError(f"{recipe} has only {name}={fixed[name]!r}. Leave it out.")
        elif name in names.values() and name in ("lr", "weight_decay"):
            continue  # as in DomainBed, where DANN reads lr_g and weight_decay_g instead
        elif "." in name or name in {field.name for field in fields(Settings)}:
            values.setdefault(name, value)
        elif name not in (*_ONLY_OFF, *_WITHOUT_EFFECT, *(switch for switch, _ in _SWITCHES)):
            _require_other_algorithms(name)
    return values


def _require_other_algorithms(name: str) -> None:
    """A sweep gives all its algorithms the same hparams, and each takes its own."""
    known = []
    for method in method_names():
        known += [*domainbed_names([method]), *method_class(method).domainbed_fixed]
    if name not in known:
        raise unknown_name("hyperparameter", name, [*known, *(f.name for f in fields(Settings))])
