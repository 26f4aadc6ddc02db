"""Frozen DINOv2 features, computed once, and a small adapter on them."""

from collections.abc import Sequence

from unseen.core.registry import AUTO
from unseen.presets.preset import (
    PLAIN,
    Candidate,
    Preset,
    Values,
)


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    return {
        "backbone": "facebook/dinov2-small",
        "frozen": True,
        "width": 128,
        "steps": 400,
        "weight_decay": 0.03,
        "schedule": "cosine",
        "selection": "last",
    }


_COPIES = {"lda.copies": 1500}
PRESET = Preset(
    defaults,
    methods=("erm", "poem", "dir-linear", AUTO),
    candidates=(
        Candidate("discriminant, mostly on restyled copies", "lda", _COPIES),
        Candidate("discriminant with restyled copies", "lda", _COPIES | {"lda.copies_share": 0.4}),
        Candidate("discriminant", "lda"),
        Candidate("discriminant, less shrunk", "lda", {"lda.shrinkage": 0.2}),
        PLAIN,
    ),
)
