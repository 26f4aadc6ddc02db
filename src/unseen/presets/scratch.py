"""The small CNN, from random weights."""

from collections.abc import Sequence
from typing import Any

from unseen.presets import is_digits


def defaults(benchmark: str | None, methods: Sequence[str]) -> dict[str, Any]:
    shared = {
        "steps": 2000,
        "batch_size": 16,
        "lr": 3e-3,
        "schedule": "cosine",
        "selection": "last",
    }
    if is_digits(benchmark):
        return {**shared, "image_size": 28, "channels": 1}
    return {**shared, "image_size": 32, "augment": "shift"}
