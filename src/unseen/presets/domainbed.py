"""The published setting of Gulrajani and Lopez-Paz (ICLR 2021), with its default values."""

from collections.abc import Sequence
from typing import Any

from unseen.presets import is_digits

_PROTOCOL = {
    "steps": 5001,
    "sampling": "domains",
    "optimizer": "adam",
    "schedule": "constant",
    "split": "domainbed",
    "selection": "best",
    "score_all_domains": True,
}
_DIGITS = {"image_size": 28, "channels": 1, "lr": 1e-3, "batch_size": 64, "eval_every": 100}
_PHOTOGRAPHS = {
    "backbone": "torchvision/resnet50",
    "image_size": 224,
    "crop_size": 320,
    "freeze_bn": True,
    "augment": "standard",
    "augment_validation": True,
    "lr": 5e-5,
    "batch_size": 32,
    "eval_every": 300,
}


def defaults(benchmark: str | None, methods: Sequence[str]) -> dict[str, Any]:
    if is_digits(benchmark):
        return _PROTOCOL | _DIGITS
    chosen = _PROTOCOL | _PHOTOGRAPHS
    if benchmark == "domainnet":
        chosen["eval_every"] = 1000
    if "arm" in methods:
        chosen["batch_size"] = 8
    return chosen
