"""A pretrained backbone, trained in full or from a chosen stage on."""

from collections.abc import Sequence

from unseen.learners.registry import AUTO
from unseen.presets.preset import (
    Candidate,
    Preset,
    Values,
)


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    return {
        "backbone": "timm/resnet18.a1_in1k",
        "freeze_bn": True,
        "steps": 1000,
        "batch_size": 16,
        "augment": "standard",
        "optimizer": "adamw",
        "lr": 1e-4,
        "weight_decay": 0.01,
        "schedule": "cosine",
        "dir-gan.recipe": "warm",
    }


PRESET = Preset(
    defaults,
    methods=("erm", "poem", "dir-color", AUTO),
    candidates=(
        Candidate("weight averaging", "swad", {"schedule": "constant"}),
        Candidate("strong augmentation", "swad", {"schedule": "constant", "augment": "strong"}),
    ),
)
