"""Presets: named defaults for settings and for `method.option` values."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from unseen.support.errors import unknown_name

PAPER_PRESETS = ("poem-paper", "dir-paper", "domainbed")
PRESETS = ("quick", "scratch", "finetune", *PAPER_PRESETS)


def is_digits(benchmark: str | None) -> bool:
    return benchmark is not None and benchmark.startswith("rotated-mnist")


def default_preset(benchmark: str | None) -> str:
    return "scratch" if is_digits(benchmark) else "quick"


def preset_defaults(preset: str, benchmark: str | None, methods: Sequence[str]) -> dict[str, Any]:
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    return import_module(f"{__name__}.{preset.replace('-', '_')}").defaults(benchmark, methods)
