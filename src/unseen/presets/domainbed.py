"""The published setting of Gulrajani and Lopez-Paz (ICLR 2021), with its default values."""

from collections.abc import Sequence

from unseen.core.options import Choice, LogUniform
from unseen.core.settings import Settings
from unseen.presets.preset import (
    DECAYS,
    DROPOUTS,
    Preset,
    Ranges,
    Values,
    is_digits,
)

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


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    if is_digits(benchmark):
        return _PROTOCOL | _DIGITS
    chosen = _PROTOCOL | _PHOTOGRAPHS
    if benchmark == "domainnet":
        chosen["eval_every"] = 1000
    if "arm" in methods:
        chosen["batch_size"] = 8
    return chosen


def ranges(settings: Settings, benchmark: str | None, methods: Sequence[str]) -> Ranges:
    if is_digits(benchmark):
        return {"lr": LogUniform(10**-4.5, 10**-2.5), "batch_size": LogUniform(2**3, 2**9)}
    batch = LogUniform(2**3, 2**5 if benchmark == "domainnet" else 2**5.5)
    return {
        "lr": LogUniform(1e-5, 10**-3.5),
        "batch_size": Choice(8) if "arm" in methods else batch,
        "weight_decay": DECAYS,
        "dropout": DROPOUTS,
    }


PRESET = Preset(defaults, methods=("erm",), ranges=ranges, paper="POEM")
