"""Train image classifiers that work at sites they have never seen."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from unseen.support.version import __version__ as __version__

if TYPE_CHECKING:
    from unseen import losses, nn
    from unseen.api.adapting import adapt
    from unseen.api.classifier import Classifier, Regressor
    from unseen.api.evaluating import evaluate
    from unseen.api.models import embed, explain, export, load_model
    from unseen.api.runs import compare, train
    from unseen.api.site import monitor, sample
    from unseen.data.images.decode import read_image
    from unseen.data.inspection import inspect
    from unseen.data.load import load_data
    from unseen.deep.core import Method, register
    from unseen.service.server import serve
    from unseen.support.plugins import load_plugin, register_augmentation, register_backbone

# ONNX Runtime reports its use to Microsoft unless this is set when it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "Classifier",
    "Method",
    "Regressor",
    "adapt",
    "compare",
    "embed",
    "evaluate",
    "explain",
    "export",
    "inspect",
    "load_data",
    "load_model",
    "load_plugin",
    "losses",
    "monitor",
    "nn",
    "read_image",
    "register",
    "register_augmentation",
    "register_backbone",
    "sample",
    "serve",
    "train",
]

# Resolved on first use, so that `unseen --help` does not import torch.
_HOMES = {
    "Classifier": "unseen.api.classifier",
    "Method": "unseen.core",
    "Regressor": "unseen.api.classifier",
    "adapt": "unseen.api.adapting",
    "compare": "unseen.api.runs",
    "embed": "unseen.api.models",
    "evaluate": "unseen.api.evaluating",
    "explain": "unseen.api.models",
    "export": "unseen.api.models",
    "inspect": "unseen.data.inspection",
    "load_data": "unseen.data.load",
    "load_model": "unseen.api.models",
    "load_plugin": "unseen.support.plugins",
    "monitor": "unseen.api.site",
    "read_image": "unseen.data.images.decode",
    "register": "unseen.learners.registry",
    "register_augmentation": "unseen.support.plugins",
    "register_backbone": "unseen.support.plugins",
    "sample": "unseen.api.site",
    "serve": "unseen.service.server",
    "train": "unseen.api.runs",
}


def __getattr__(name: str) -> Any:
    if name in ("losses", "nn"):
        return import_module(f"unseen.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'unseen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
