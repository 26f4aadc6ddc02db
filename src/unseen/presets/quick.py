"""Frozen features, computed once, and a head or a small adapter on them."""

from collections.abc import Sequence

from unseen.learners.backbone_names import DINO, SIGLIP
from unseen.learners.registry import AUTO
from unseen.presets.preset import Candidate, Preset, Saving, Values


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    return {
        "backbone": f"{SIGLIP}+{DINO}",
        "frozen": True,
        "pooling": "rich",
        "view": "auto",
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
        Saving("view", "the detail in tiles", {"view": "square"}),
        Saving("backbone", f"the second backbone, {DINO}", {"backbone": SIGLIP}, always_above=5000),
        Saving("backbone", f"the larger backbone, {SIGLIP}", {"backbone": DINO}, last_resort=True),
    ),
)
