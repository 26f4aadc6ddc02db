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
from unseen.backbones.families import FAMILIES, Found
from unseen.backbones.families.small_cnn import SMALL_CNN
from unseen.backbones.hub import Repository
from unseen.backbones.layers import Normalize
from unseen.backbones.staging import WHOLE
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

FORMAT = 2
RANDOM = "random"
_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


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
    pooling: str = "own",
) -> Backbone:
    """A new encoder on the CPU. Only random weights draw from torch's global generator."""
    path = None if weights in (None, RANDOM) else Path(str(weights)).expanduser()
    if path is not None and not path.is_file():
        raise UserError(f"There is no weights file {path}. Give a file, or {RANDOM!r}.")
    if channels != 3 and name != SMALL_CNN:
        raise UserError(f"{name} takes colour images; only {SMALL_CNN} works with channels=1.")
    architecture, published_weights = _recognize(Repository(name), image_size)
    architecture |= {"image_size": image_size, "channels": channels, "pooling": pooling}
    path = published_weights() if weights is None else path
    if path is None:
        return _create(architecture, None)
    stamp = path.stat()
    known = _pretrained(json.dumps(architecture), path.absolute(), stamp.st_size, stamp.st_mtime_ns)
    return copy.deepcopy(known)


def rebuild_backbone(architecture: dict[str, Any]) -> Encoder:
    """The network of `Backbone.architecture` with random weights, ready for stored ones."""
    if architecture["format"] > FORMAT or architecture["family"] not in FAMILIES:
        raise UserError("This model's backbone was stored by a later release. Upgrade unseen.")
    first_formats = {"pooling": "own+mean" if architecture.get("frozen") else "own"}
    return _build(first_formats | architecture, None)


def _recognize(repository: Repository, image_size: int) -> Found:
    name, path = repository.name, repository.path
    if name != SMALL_CNN and not repository.is_folder:
        if path.is_file() or name.endswith(_WEIGHTS_SUFFIXES):
            raise UserError(
                f"A weights file does not say which network it is for. Name both, as in: "
                f"--backbone resnet50 --set weights={name}"
            )
        if not name.strip() or name[0] in ".~" or path.is_absolute() or "/" in repository.owner:
            raise UserError(f"{name!r} is not a model's folder, which would hold a config.json.")
    for family, module in FAMILIES.items():
        if found := import_module(module).recognize(repository, image_size):
            return {"format": FORMAT, "family": family, **found[0]}, found[1]
    raise UserError(
        f"{name} has no config.json of timm or transformers. "
        "Name the architecture in --backbone, and its file in --set weights=FILE."
    )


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
    encoder = import_module(FAMILIES[architecture["family"]]).build(architecture, weights)
    if "mean" in architecture:
        encoder.normalize = Normalize(architecture["mean"], architecture["std"])
    encoder.pretrained = architecture.get("pretrained", False)
    return encoder.train()
