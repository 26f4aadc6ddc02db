"""The published setting of Gulrajani and Lopez-Paz (ICLR 2021), with its default values."""

from collections.abc import Sequence

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.learners.learner import Protocol
from unseen.learners.options import LogUniform
from unseen.learners.registry import method_class
from unseen.learners.settings import Settings
from unseen.presets.preset import (
    AS_DOMAINBED_COMPUTES,
    DECAYS,
    DROPOUTS,
    Preset,
    Ranges,
    Values,
    is_digits,
)

_PROTOCOL = {
    **AS_DOMAINBED_COMPUTES,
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
    if has_small_images(benchmark):
        chosen = _PROTOCOL | _DIGITS | {"channels": 1 if is_digits(benchmark) else 3}
    else:
        chosen = _PROTOCOL | _PHOTOGRAPHS
    if benchmark == "domainnet":
        chosen["eval_every"] = 1000
    return chosen | {key: default for key, (default, _) in _own(benchmark, methods).items()}


def ranges(settings: Settings, benchmark: str | None, methods: Sequence[str]) -> Ranges:
    own = {key: search for key, (_, search) in _own(benchmark, methods).items()}
    if has_small_images(benchmark):
        return {"lr": LogUniform(10**-4.5, 10**-2.5), "batch_size": LogUniform(2**3, 2**9), **own}
    return {
        "lr": LogUniform(1e-5, 10**-3.5),
        "batch_size": LogUniform(2**3, 2**5 if benchmark == "domainnet" else 2**5.5),
        "weight_decay": DECAYS,
        "dropout": DROPOUTS,
        **own,
    }


def _own(benchmark: str | None, methods: Sequence[str]) -> Protocol:
    return {k: v for name in methods for k, v in method_class(name).protocol(benchmark).items()}


PRESET = Preset(defaults, methods=("erm",), ranges=ranges, paper="POEM")
