"""Presets: each module here defines one, as `PRESET`."""

import pkgutil
from importlib import import_module

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.presets.preset import Preset
from unseen.support.errors import unknown_name

PRESETS = tuple(
    module.name.replace("_", "-")
    for module in pkgutil.iter_modules(__path__)
    if module.name != "preset"
)


def default_preset(benchmark: str | None) -> str:
    return "scratch" if has_small_images(benchmark) else "quick"


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise unknown_name("preset", name, PRESETS)
    return import_module(f"{__name__}.{name.replace('-', '_')}").PRESET
