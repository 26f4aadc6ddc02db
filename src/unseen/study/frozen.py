"""A run's frozen encoder, and where it puts the class names.

Making them takes PyTorch, whose import alone is most of a warm run. So the cache remembers what
was made, wherever the settings and the backbones' files decide it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.encoders.files import content_hash
from unseen.encoders.frozen import FrozenEncoder
from unseen.encoders.graph import BUILDER, GraphEncoder
from unseen.encoders.store import encoder_from, graph_in
from unseen.learners.backbone_names import PINNED, is_model_folder, split_names
from unseen.learners.devices import is_surely_cpu
from unseen.learners.settings import Settings, leaves_view_open
from unseen.learners.task import Task
from unseen.linear.head import Anchors
from unseen.runs.plan import Plan
from unseen.support import plugins
from unseen.support.array_files import load_dataclass, save_dataclass
from unseen.support.cache import cache_folder
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import log

_CAPTIONS = ("a photo of {}.", "{}", "this is a photo of a {}.", "an image showing {}.")
_MOST_CLASSES_FOR_ALL_CAPTIONS = 50
_AT_A_COMMIT = re.compile(r".+/.+@[0-9a-f]{40}")
_DECIDING = ("image_size", "channels", "pooling", "feature_pass", "view")
_MODEL_FILES = (".json", ".safetensors", ".bin")


def encoder_for(settings: Settings) -> FrozenEncoder:
    if entry := _entry(settings):
        with suppress(UserError):  # absent or damaged
            return encoder_from(load_dataclass(entry, dict), lambda m: graph_in(entry.parent, m))
    from unseen.deep.features.encoders import frozen_encoder

    encoder = frozen_encoder(settings)
    backbones = [getattr(member, "backbone", member) for member in encoder.members]
    if entry and all(type(backbone) is GraphEncoder for backbone in backbones):
        with suppress(OSError):
            save_dataclass(entry, encoder.save(entry.parent))
    return encoder


def announce_view(plans: Sequence[Plan]) -> None:
    """Say so where `auto` chose tiles, since they take longer."""
    chosen = [plan for plan in plans if leaves_view_open(plan.overrides)]
    if tiled := sum(plan.settings.view == "tiles" for plan in chosen):
        log.info(
            "The images are large, so %s also see them in tiles (--view tiles). With the default "
            "backbones, features then take up to three times as long as with --view square.",
            "the backbones" if tiled == len(plans) else f"{tiled} of the {len(plans)} runs",
        )


def class_anchors(data: Dataset, task: Task) -> list[Anchors]:
    """Each class's description, or else its name, averaged over a few ways of captioning it."""
    classes, described = task.classes, data.descriptions
    captions = _CAPTIONS if len(classes) <= _MOST_CLASSES_FOR_ALL_CAPTIONS else _CAPTIONS[:1]
    names = [described.get(name) or " ".join(name.replace("_", " ").split()) for name in classes]
    phrases = [caption.format(name) for name in names for caption in captions]
    anchors = []
    for part, rows in text_directions(task.settings, phrases).items():
        means = rows.reshape(len(names), len(captions), -1).mean(1)
        means /= np.linalg.norm(means, axis=1, keepdims=True)
        anchors.append(Anchors(encoder_for(task.settings).parts[part], means))
    return anchors


def text_directions(settings: Settings, phrases: list[str]) -> dict[str, np.ndarray]:
    """A unit row for each phrase, by each part of the features that lies beside text."""
    if entry := _entry(settings, phrases):
        with suppress(UserError):
            return load_dataclass(entry, dict[str, np.ndarray])
    from unseen.deep.features.encoders import phrase_directions

    directions = phrase_directions(settings, phrases)
    if entry:
        with suppress(OSError):
            save_dataclass(entry, directions)
    return directions


def _entry(settings: Settings, phrases: list[str] | None = None) -> Path | None:
    """None unless all that decides the encoder can be told without loading it."""
    if settings.weights is not None or not is_surely_cpu(settings.device):
        return None
    backbones = [_identity(name) for name in split_names(settings.backbone)]
    if not all(backbones):
        return None
    how = [getattr(settings, name) for name in _DECIDING]
    return cache_folder("encoders") / f"{fingerprint(BUILDER, backbones, how, phrases)}.entry"


def _identity(name: str) -> object:
    if name in plugins.backbones:
        return None
    if is_model_folder(name):
        files = (path for path in Path(name).expanduser().iterdir() if path.suffix in _MODEL_FILES)
        with suppress(OSError):
            return {path.name: content_hash(path) for path in sorted(files)}
    if name in PINNED:
        return f"{name}@{PINNED[name]}"
    return name if _AT_A_COMMIT.fullmatch(name) else None
