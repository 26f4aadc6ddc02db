"""The small CNN, from random weights."""

from collections.abc import Sequence

from unseen.learners.registry import AUTO
from unseen.presets.preset import (
    Candidate,
    Preset,
    Values,
    is_digits,
)


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    shared = {
        "steps": 2000,
        "batch_size": 16,
        "lr": 3e-3,
        "schedule": "cosine",
        "dir-gan.recipe": "warm",
        "selection": "last",
    }
    if is_digits(benchmark):
        return {**shared, "image_size": 28, "channels": 1}
    return {**shared, "image_size": 32, "augment": "shift"}


_SHIFTS = {"augment": "shift", "optimizer": "adamw", "weight_decay": 0.1}
_WARPS = {"dir-warp.extrapolate": 1.0, "dir-warp.classify": True}
PRESET = Preset(
    defaults,
    methods=("erm", "poem", "dir-warp", AUTO),
    candidates=(
        Candidate("extrapolated warps", "dir-warp", _SHIFTS | _WARPS),
        Candidate("shifts", "erm", _SHIFTS),
        Candidate("strong augmentation", "erm", _SHIFTS | {"augment": "strong"}, needs_colour=True),
    ),
)
