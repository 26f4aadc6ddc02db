"""Any backbone by name, as an `Encoder` with a description from which it can be rebuilt."""

import copy
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import FAMILIES, OWN_TRANSFORMERS, image_text
from unseen.deep.backbones.families.small_cnn import SMALL_CNN
from unseen.deep.backbones.hub import Repository, commit_of
from unseen.deep.backbones.layers import Normalize, SideBySide
from unseen.deep.backbones.names import recognize, split_names
from unseen.deep.backbones.pooling import (
    FIRST_FROZEN_POOLING,
    OWN,
    Summarized,
    summaries_for,
    summary_widths,
)
from unseen.deep.backbones.staging import WHOLE
from unseen.deep.backbones.text_tower import TextTower
from unseen.deep.backbones.weights import State, under
from unseen.support import plugins
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

FORMAT = 2
RANDOM = "random"
_KEPT_IN_MEMORY = 3


@dataclass(frozen=True)
class Backbone:
    encoder: Encoder
    architecture: dict[str, Any]
    """JSON values from which `restore_backbone` makes the same network, with no download."""
    weights_key: str
    """A hash of the network and its weights, whatever the pooling."""
    joined: tuple["Backbone", ...] = ()
    text: TextTower | None = None

    @property
    def key(self) -> str:
        """A hash of all that decides its features in float32."""
        return fingerprint(self.weights_key, list(self.parts))

    @property
    def fast(self) -> str | None:
        """The name of the fast pass that its frozen features come from, if they do."""
        return self.architecture.get("fast")

    @property
    def members(self) -> tuple["Backbone", ...]:
        """The networks whose features stand side by side; most often, this one alone."""
        return self.joined or (self,)

    @property
    def parts(self) -> dict[str, slice]:
        """The feature vector's parts in order: `own`, `max@8`, or of A+B `1:own`, `2:own`."""
        widths = {
            f"{number}:{name}" if self.joined else name: width
            for number, member in enumerate(self.members, 1)
            for name, width in member.architecture["parts"]
        }
        ends = zip(widths, accumulate(widths.values()), strict=True)
        return {name: slice(end - widths[name], end) for name, end in ends}


def starts_pretrained(name: str, weights: str | None) -> bool:
    if own := plugins.backbones.get(name):
        if own.pretrained and weights == RANDOM:
            raise UserError(f"{name} brings its own weights, so weights={RANDOM} would be untrue.")
        return own.pretrained or weights not in (None, RANDOM)
    return weights != RANDOM and (name != SMALL_CNN or weights is not None)


def load_backbone(
    name: str,
    *,
    weights: str | None = None,
    image_size: int,
    channels: int = 3,
    pooling: str = OWN,
    shared: bool = False,
    first_release: bool = False,
) -> Backbone:
    """An encoder on the CPU. Only random weights draw from torch's global generator.

    A `shared` one is no copy, and must not be changed. With `first_release`, CLIP and SigLIP are
    transformers' networks, as in the runs that 0.1.0 began.
    """
    path = None if weights in (None, RANDOM) else Path(str(weights)).expanduser()
    if path is not None and not path.is_file():
        raise UserError(f"There is no weights file {path}. Give a file, or {RANDOM!r}.")
    if channels != 3 and name != SMALL_CNN:
        raise UserError(f"{name} takes colour images; only {SMALL_CNN} works with channels=1.")
    families = [family for family in FAMILIES if not first_release or family != image_text.FAMILY]
    asked = {"format": FORMAT, "image_size": image_size, "channels": channels}

    def load(name: str) -> Backbone:
        repository = Repository(name)
        architecture, published_weights = recognize(repository, image_size, families)
        architecture |= asked
        file = published_weights() if weights is None else path
        if file is None:
            return _pooled(_create(architecture, None), pooling)
        stamp = file.stat()
        known = _pretrained(
            json.dumps(architecture), file.absolute(), stamp.st_size, stamp.st_mtime_ns
        )
        if not shared:
            known = copy.deepcopy(known)
        if architecture["family"] == image_text.FAMILY:
            known = replace(known, text=TextTower(repository, file, architecture["kind"]))
        return _pooled(known, pooling)

    if len(names := split_names(name)) == 1:
        return load(name)
    if path is not None:
        raise UserError(
            f"One weights file cannot serve both of {name}. Put it in a model's folder, beside "
            "its config.json, and name that folder in --backbone."
        )
    members = []
    for member in names:
        with torch.random.fork_rng([]):  # random weights are those that it would have alone
            members.append(load(member))
    return join(members)


def join(members: Sequence[Backbone]) -> Backbone:
    """These backbones' features side by side."""
    if len(members) == 1:
        return members[0]
    architecture = {"format": FORMAT, "members": [member.architecture for member in members]}
    encoders = [member.encoder for member in members]
    encoder = Encoder(
        {WHOLE: SideBySide(encoders)},
        nn.Identity(),
        sum(each.width for each in encoders),
        layout="vectors",
        pretrained=any(each.pretrained for each in encoders),
    )
    key = fingerprint(*(member.weights_key for member in members))
    return Backbone(encoder, architecture, key, tuple(members))


def restore_backbone(architecture: dict[str, Any], state: State | None) -> Backbone:
    """The backbone of `Backbone.architecture`, with its encoder's `state` or random weights."""
    if architecture["format"] <= FORMAT and "members" in architecture:
        return join(
            [
                restore_backbone(member, state and under(state, f"stages.{WHOLE}.{index}."))
                for index, member in enumerate(architecture["members"])
            ]
        )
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
    if "parts" in architecture:
        return _with_parts(backbone, architecture["parts"])
    first_formats = FIRST_FROZEN_POOLING if architecture.get("frozen") else OWN
    return _pooled(backbone, architecture.get("pooling", first_formats))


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
        encoder.normalize = Normalize(architecture["mean"], architecture["std"])
    encoder.pretrained = architecture.get("pretrained", False)
    return encoder.train()


def _weights_key(architecture: dict[str, Any], encoder: Encoder) -> str:
    digest = hashlib.sha256()
    for tensor in encoder.state_dict().values():
        digest.update(tensor.contiguous().numpy().data)
    network = {k: v for k, v in architecture.items() if k not in ("parts", "revision", "fast")}
    return fingerprint(network, digest.hexdigest())


def _pooled(backbone: Backbone, pooling: str) -> Backbone:
    encoder, side = backbone.encoder, backbone.architecture["image_size"]
    names = summaries_for(pooling, encoder)
    blank = torch.zeros(1, backbone.architecture.get("channels", 3), side, side)
    widths = summary_widths(encoder, names, blank)
    return _with_parts(backbone, [(OWN, encoder.width), *zip(names, widths, strict=True)])


def _with_parts(backbone: Backbone, parts: Sequence[tuple[str, int]]) -> Backbone:
    """Models store each part's name and width, since what `rich` means may change."""
    names, widths = zip(*parts, strict=True)
    encoder = backbone.encoder
    return replace(
        backbone,
        encoder=Summarized(encoder, names[1:], sum(widths)) if names[1:] else encoder,
        architecture={**backbone.architecture, "parts": parts},
    )
