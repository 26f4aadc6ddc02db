"""Frozen features, computed once, and a head or a small adapter on them."""

from collections.abc import Sequence

from unseen.learners.registry import AUTO
from unseen.presets.preset import PLAIN, Candidate, Preset, Saving, Values

_SIGLIP, _DINO = "google/siglip2-base-patch16-224", "facebook/dinov2-small"


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    return {
        "backbone": f"{_SIGLIP}+{_DINO}",
        "frozen": True,
        "pooling": "rich",
        "refit": True,
        "width": 64,
        "steps": 200,
        "batch_size": 16,
        # Decoupled, so that a method which scales its loss, as POEM does, decays like any other.
        "optimizer": "adamw",
        "weight_decay": 1.0,
        "schedule": "cosine",
        "selection": "last",
    }


PRESET = Preset(
    defaults,
    methods=("erm", "poem", "dir-linear", AUTO),
    candidates=(Candidate("linear discriminants on frozen features", "anchored"),),
    savings=(
        Saving(
            "backbone", f"the second backbone, {_DINO}", {"backbone": _SIGLIP}, always_above=5000
        ),
        Saving(
            "backbone", f"the larger backbone, {_SIGLIP}", {"backbone": _DINO}, last_resort=True
        ),
    ),
)
