"""Any backbone by name, as an `Encoder` with a description from which it can be rebuilt."""

import copy
import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from unseen.backbones.encoder import Encoder
from unseen.backbones.families import small_cnn
from unseen.backbones.layers import Normalize
from unseen.backbones.names import look_up
from unseen.backbones.staging import WHOLE
from unseen.backbones.weights import load_fully, read_weights
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

FORMAT = 1
SMALL_CNN = "small-cnn"
RANDOM = "random"

# Imported on use, because each library takes seconds.
_BUILDERS = {
    "vit": "unseen.backbones.families.vit",
    "timm": "unseen.backbones.families.from_timm",
    "torchvision": "unseen.backbones.families.from_torchvision",
    "transformers": "unseen.backbones.families.from_transformers",
}


@dataclass(frozen=True)
class Backbone:
    encoder: Encoder
    architecture: dict[str, Any]
    """JSON values from which `rebuild_backbone` makes the same network, with no download."""
    key: str
    """A hash of the architecture and the weights."""


def starts_pretrained(name: str, weights: str | None) -> bool:
    return weights != RANDOM and (name != SMALL_CNN or weights is not None)


def load_backbone(
    name: str,
    *,
    weights: str | None = None,
    image_size: int,
    channels: int = 3,
    frozen: bool = False,
) -> Backbone:
    """A new encoder on the CPU. Only random weights draw from torch's global generator."""
    architecture: dict[str, Any] = {"format": FORMAT, "image_size": image_size}
    path = None if weights in (None, RANDOM) else Path(str(weights)).expanduser()
    if path is not None and not path.is_file():
        raise UserError(f"There is no weights file {path}. Give a file, or {RANDOM!r}.")
    if name == SMALL_CNN:
        architecture |= {"family": SMALL_CNN, "channels": channels}
    elif channels != 3:
        raise UserError(f"{name} takes colour images; only {SMALL_CNN} works with channels=1.")
    else:
        described, published_weights = look_up(name, image_size)
        architecture |= {**described, "frozen": frozen}
        path = published_weights() if weights is None else path
    if path is None:
        return _create(architecture, None)
    stamp = path.stat()
    known = _pretrained(json.dumps(architecture), path.absolute(), stamp.st_size, stamp.st_mtime_ns)
    return copy.deepcopy(known)


def rebuild_backbone(architecture: dict[str, Any]) -> Encoder:
    """The network of `Backbone.architecture` with random weights, ready for stored ones."""
    if architecture["format"] > FORMAT or architecture["family"] not in (SMALL_CNN, *_BUILDERS):
        raise UserError("This model's backbone was stored by a later release. Upgrade unseen.")
    return _build(architecture, None)


@lru_cache(maxsize=1)
def _pretrained(architecture: str, path: Path, *file_version: int) -> Backbone:
    with torch.random.fork_rng([]):
        return _create({**json.loads(architecture), "pretrained": True}, path)


def _create(architecture: dict[str, Any], weights: Path | None) -> Backbone:
    try:
        encoder = _build(architecture, weights)
    except UserError:
        raise
    except (RuntimeError, ValueError, AssertionError, TypeError) as error:
        raise UserError(
            f"This backbone cannot encode images of {architecture['image_size']} px: {error}. "
            "Pass the --image-size that it was made for, or choose another backbone."
        ) from error
    architecture = {**architecture, "staged": WHOLE not in encoder.stages}
    digest = hashlib.sha256()
    for tensor in encoder.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    return Backbone(encoder, architecture, fingerprint(architecture, digest.hexdigest()))


def _build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    if architecture["family"] == SMALL_CNN:
        encoder = small_cnn.build(architecture)
        if weights is not None:
            load_fully(encoder, read_weights(weights), weights)
    else:
        encoder = import_module(_BUILDERS[architecture["family"]]).build(architecture, weights)
        encoder.normalize = Normalize(architecture["mean"], architecture["std"])
    encoder.pretrained = architecture.get("pretrained", False)
    return encoder.train()
