"""A pretrained backbone, trained in full or from a chosen stage on."""

from collections.abc import Sequence
from typing import Any


def defaults(benchmark: str | None, methods: Sequence[str]) -> dict[str, Any]:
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
    }
