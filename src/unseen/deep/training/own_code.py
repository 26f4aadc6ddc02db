"""The user's own code in a run: naming it, and knowing when it has been edited."""

import copy
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from torch import nn

from unseen.deep.code_hash import code_hash
from unseen.learners.backbone_names import split_names
from unseen.learners.registry import is_built_in, method_class
from unseen.learners.settings import Settings
from unseen.support import plugins


def with_code_named(values: Mapping[str, Any]) -> dict[str, Any]:
    """Register a module given as `backbone`, or a function as `augment`, and put in its name."""
    named = dict(values)
    if isinstance(module := values.get("backbone"), nn.Module):
        named["backbone"] = _name_of(module)
        make = partial(copy.deepcopy, copy.deepcopy(module).cpu())
        plugins.register_backbone(named["backbone"], pretrained=True)(make)
    if callable(transform := values.get("augment")):
        named["augment"] = _name_of(transform)
        plugins.register_augmentation(named["augment"])(transform)
    return named


def code_hashes(methods: Iterable[str], settings: Settings) -> dict[str, str]:
    """A hash of each method, backbone or augmentation of the run that is not unseen's own."""
    own: dict[str, Any] = {n: method_class(n) for n in methods if not is_built_in(method_class(n))}
    for name in plugins.backbones.keys() & split_names(settings.backbone):
        own[f"the backbone {name}"] = plugins.backbones[name].make
    if transform := plugins.augmentations.get(settings.augment):
        own[f"the augmentation {settings.augment}"] = transform
    return {name: code_hash(code) for name, code in own.items()}


def _name_of(thing: object) -> str:
    return "own-" + re.sub(r"\W", "", getattr(thing, "__name__", type(thing).__name__))
