"""Frozen features, computed once, and a head or a small adapter on them."""

from collections.abc import Sequence

from unseen.learners.registry import AUTO
from unseen.presets.preset import PLAIN, Candidate, Preset, Saving, Values

_SIGLIP, _DINO = "google/siglip2-base-patch16-224", "facebook/dinov2-small"
_METHODS = ("erm", "poem", "dir-linear", AUTO)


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


def _suits(given: Values) -> bool:
    """Two backbones cannot be trained, or share a file of weights."""
    return given.get("frozen", True) and ("backbone" in given or not given.get("weights"))


def _first_defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    return {
        "backbone": _DINO,
        "frozen": True,
        "width": 128,
        "steps": 400,
        "weight_decay": 0.03,
        "schedule": "cosine",
        "selection": "last",
    }


_COPIES = {"lda.copies": 1500}
_FIRST = Preset(
    _first_defaults,
    methods=_METHODS,
    candidates=(
        Candidate("discriminant, mostly on restyled copies", "lda", _COPIES),
        Candidate("discriminant with restyled copies", "lda", _COPIES | {"lda.copies_share": 0.4}),
        Candidate("discriminant", "lda"),
        Candidate("discriminant, less shrunk", "lda", {"lda.shrinkage": 0.2}),
        PLAIN,
    ),
)
PRESET = Preset(
    defaults,
    methods=_METHODS,
    candidates=(Candidate("linear discriminants on frozen features", "anchored"),),
    savings=(
        Saving(
            "backbone", f"the second backbone, {_DINO}", {"backbone": _SIGLIP}, always_above=5000
        ),
        Saving(
            "backbone", f"the larger backbone, {_SIGLIP}", {"backbone": _DINO}, last_resort=True
        ),
    ),
    earlier=(_FIRST,),
    suits=_suits,
)
