"""Any backbone by name, as an `Encoder` with a description from which it can be rebuilt."""

import copy
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import FAMILIES, OWN_TRANSFORMERS, image_text
from unseen.deep.backbones.hub import Repository, commit_of
from unseen.deep.backbones.layers import Normalize, twin
from unseen.deep.backbones.names import recognize
from unseen.deep.backbones.pooling import (
    OWN,
    PATCHES,
    Patches,
    Summarized,
    block_at,
    summaries_for,
    summary_widths,
)
from unseen.deep.backbones.stages import WHOLE
from unseen.deep.backbones.text_tower import TextTower
from unseen.deep.backbones.weights import State
from unseen.encoders.frozen import parts_from
from unseen.learners.backbone_names import RANDOM, SMALL_CNN, split_names
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

FORMAT = 2
_KEPT_IN_MEMORY = 3
_TWELFTHS_FOR_PATCHES = 2
"""Early patches still describe their own place, and cost a fraction of a whole pass."""


@dataclass(frozen=True)
class Backbone:
    encoder: Encoder
    architecture: dict[str, Any]
    """JSON values from which `restore_backbone` makes the same network, with no download."""
    weights_key: str
    """A hash of the network and its weights, whatever the pooling."""

    @property
    def key(self) -> str:
        """A hash of all that decides its features in float32."""
        return fingerprint(self.weights_key, list(self.parts))

    @property
    def parts(self) -> dict[str, slice]:
        """The feature vector's parts in order, such as `own` and `max@8`."""
        return parts_from(self.architecture["parts"])


@dataclass(frozen=True)
class Source:
    """What one backbone is made from, found without reading its weights."""

    architecture: dict[str, Any]
    weights: Path | None
    repository: Repository

    @property
    def text(self) -> TextTower | None:
        if self.architecture["family"] != image_text.FAMILY or self.weights is None:
            return None
        return TextTower(self.repository, self.weights, self.architecture["kind"])

    def load(self, pooling: str = OWN, shared: bool = False) -> Backbone:
        """A `shared` backbone is no copy, and must not be changed."""
        if self.weights is None:
            return _pooled(_create(self.architecture, None), pooling)
        stamp = self.weights.stat()
        known = _pretrained(
            json.dumps(self.architecture), self.weights.absolute(), stamp.st_size, stamp.st_mtime_ns
        )
        return _pooled(known if shared else copy.deepcopy(known), pooling)


def find_sources(
    name: str, weights: str | None, image_size: int, channels: int = 3
) -> list[Source]:
    """The source of each backbone in `A` or `A+B`. Missing files are downloaded."""
    path = None if weights in (None, RANDOM) else Path(str(weights)).expanduser()
    if path is not None and not path.is_file():
        raise UserError(f"There is no weights file {path}. Give a file, or {RANDOM!r}.")
    if channels != 3 and name != SMALL_CNN:
        raise UserError(f"{name} takes colour images; only {SMALL_CNN} works with channels=1.")
    if len(names := split_names(name)) > 1 and path is not None:
        raise UserError(
            f"One weights file cannot serve both of {name}. Put it in a model's folder, beside "
            "its config.json, and name that folder in --backbone."
        )
    sources = []
    for repository in (Repository(each, weights == RANDOM) for each in names):
        architecture, published_weights = recognize(repository, image_size)
        architecture |= {"format": FORMAT, "image_size": image_size, "channels": channels}
        file = published_weights() if weights is None else path
        sources.append(Source(architecture, file, repository))
    return sources


def load_backbone(
    name: str,
    *,
    weights: str | None = None,
    image_size: int,
    channels: int = 3,
    pooling: str = OWN,
    shared: bool = False,
) -> Backbone:
    """One network on the CPU. Only random weights draw from torch's global generator."""
    source, *others = find_sources(name, weights, image_size, channels)
    if others:
        raise UserError(f"Backbones side by side, as in {name}, can only be used frozen.")
    return source.load(pooling, shared)


def restore_backbone(architecture: dict[str, Any], state: State | None) -> Backbone:
    """The backbone of `Backbone.architecture`, with its encoder's `state` or random weights."""
    if architecture["format"] > FORMAT or architecture["family"] not in FAMILIES:
        raise UserError("This model's backbone was stored by a later release. Upgrade unseen.")
    if state is None:
        encoder = _build(architecture, None)
    else:
        # Drawing weights only to replace them takes longer than reading them.
        with torch.device("meta" if architecture["family"] in OWN_TRANSFORMERS else "cpu"):
            encoder = _build(architecture, None)
        encoder.load_state_dict(state, assign=True)
    backbone = Backbone(encoder, architecture, _weights_key(architecture, encoder))
    if "parts" not in architecture:
        return _pooled(backbone, architecture["pooling"])
    return _with_parts(backbone, architecture["parts"])


@lru_cache(maxsize=_KEPT_IN_MEMORY)
def _pretrained(architecture: str, path: Path, *file_version: int) -> Backbone:
    with torch.random.fork_rng([]):
        backbone = _create({**json.loads(architecture), "pretrained": True}, path)
    if revision := commit_of(path):
        backbone.architecture["revision"] = revision
    return backbone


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
    return Backbone(encoder, architecture, _weights_key(architecture, encoder))


def _build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    encoder = import_module(FAMILIES[architecture["family"]]).build(architecture, weights)
    if "mean" in architecture:
        encoder.normalize = Normalize(
            architecture["mean"], architecture["std"], architecture.get("bgr", False)
        )
    encoder.pretrained = architecture.get("pretrained", False)
    return encoder.train()


def _weights_key(architecture: dict[str, Any], encoder: Encoder) -> str:
    digest = hashlib.sha256()
    for tensor in encoder.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    network = {k: v for k, v in architecture.items() if k not in ("parts", "revision")}
    return fingerprint(network, digest.hexdigest())


def _pooled(backbone: Backbone, pooling: str) -> Backbone:
    encoder, side = backbone.encoder, backbone.architecture["image_size"]
    blank = torch.zeros(1, backbone.architecture.get("channels", 3), side, side)
    if pooling == PATCHES:
        block = block_at(_TWELFTHS_FOR_PATCHES, encoder)
        with torch.no_grad():
            _, places, channels = Patches(twin(encoder), block, 0).eval().patches(blank).shape
        return _with_parts(backbone, [(f"{PATCHES}@{block}x{places}", places * channels)])
    names = summaries_for(pooling, encoder)
    widths = summary_widths(encoder, names, blank)
    return _with_parts(backbone, [(OWN, encoder.width), *zip(names, widths, strict=True)])


def _with_parts(backbone: Backbone, parts: Sequence[tuple[str, int]]) -> Backbone:
    """Models store each part's name and width, since what `rich` means may change."""
    names, widths = zip(*parts, strict=True)
    encoder = backbone.encoder
    if early := re.match(rf"{PATCHES}@(\d+)", names[0]):
        encoder = Patches(encoder, int(early[1]), sum(widths))
    elif names[1:]:
        encoder = Summarized(encoder, names[1:], sum(widths))
    return replace(
        backbone, encoder=encoder, architecture={**backbone.architecture, "parts": parts}
    )
