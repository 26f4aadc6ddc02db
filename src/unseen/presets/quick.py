"""Frozen DINOv2 features, computed once, and a small adapter on them."""

from collections.abc import Sequence
from typing import Any


def defaults(benchmark: str | None, methods: Sequence[str]) -> dict[str, Any]:
    return {
        "backbone": "facebook/dinov2-small",
        "frozen": True,
        "width": 128,
        "steps": 400,
        "weight_decay": 0.03,
        "schedule": "cosine",
        "selection": "last",
    }
