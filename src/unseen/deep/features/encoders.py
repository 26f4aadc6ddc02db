"""The frozen encoder that some settings name, or that a model has stored."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unseen.deep.backbones.families import OWN_TRANSFORMERS
from unseen.deep.backbones.hub import content_key
from unseen.deep.backbones.load import Backbone, Source, find_sources, restore_backbone
from unseen.deep.backbones.pooling import OWN, PATCHES
from unseen.deep.backbones.stages import WHOLE
from unseen.deep.backbones.text_tower import NoText
from unseen.deep.backbones.weights import under
from unseen.deep.features.accelerated_graph import AcceleratedGraph
from unseen.deep.features.graph_cache import graph_of, is_faithful
from unseen.deep.features.texts import embed_texts
from unseen.deep.features.torch_encoder import TorchEncoder
from unseen.deep.randomness import seeded
from unseen.deep.tensor_files import load_tensors
from unseen.deep.training.device import pick_device, warn_once
from unseen.encoders.files import content_hash
from unseen.encoders.frozen import FrozenEncoder, side_by_side
from unseen.encoders.graph import GRAPH, GraphEncoder
from unseen.encoders.store import encoder_from, graph_in
from unseen.encoders.views.tiles import Tiles
from unseen.encoders.views.whole import Whole
from unseen.learners.backbone_names import DINO, SIGLIP
from unseen.learners.settings import Settings
from unseen.support.progress import log

_CPU = torch.device("cpu")


def frozen_encoder(settings: Settings) -> FrozenEncoder:
    """Graphs for the ViT families, which are built once and then found in the cache."""
    sources, pooling = _sources(settings), settings.pooling
    if settings.view != "tiles":
        members = [_member(source, settings, pooling) for source in sources]
        return side_by_side(list(map(Whole, members)) if settings.view == "whole" else members)
    # What needs tiles is small, and need not lie in the middle of the picture.
    pooling = "spots" if pooling == "rich" else pooling
    members = [_member(source, settings, pooling) for source in sources]
    if settings.backbone == SIGLIP:  # the default for large data sets, and slow on so many tiles
        sources = _sources(replace(settings, backbone=DINO))
    patches = _member(sources[-1], settings, PATCHES)
    (name,) = patches.parts
    return side_by_side([*members, Tiles(patches, places=int(name.rpartition("x")[2]))])


def restore_encoder(
    folder: Path, description: dict[str, Any], device: torch.device = _CPU
) -> FrozenEncoder:
    """Whatever `FrozenEncoder.save` stored. An 8-bit graph runs on the CPU, whatever `device`."""

    def restore(member: dict[str, Any]) -> FrozenEncoder:
        if member["kind"] != GRAPH:
            return TorchEncoder.restore(folder, member, device)
        return _on(device, graph_in(folder, member).checked())

    return encoder_from(description, restore)


def encoder_of_weights(
    architecture: dict[str, Any], weights_file: Path, device: torch.device = _CPU
) -> FrozenEncoder:
    """The encoder of a stored network's weights, with the features that it gave in training."""
    state = cache(lambda: load_tensors(weights_file)[0])

    def member(described: dict[str, Any], prefix: str) -> FrozenEncoder:
        def load() -> Backbone:
            with torch.random.fork_rng([]):
                return restore_backbone(described, under(state(), prefix))

        if described["family"] not in OWN_TRANSFORMERS or not weights_file.is_file():
            return TorchEncoder(load(), device)
        identity = (described, content_hash(weights_file), prefix)
        precision = described.get("fast", "float32")
        return _on(device, graph_of(identity, load, precision, merging=precision == "int8"))

    if "members" not in architecture:
        return member(architecture, "")
    members = enumerate(architecture["members"])
    return side_by_side([member(each, f"stages.{WHOLE}.{index}.") for index, each in members])


def phrase_directions(settings: Settings, phrases: Sequence[str]) -> dict[str, np.ndarray]:
    """A unit row for each phrase, by the `own` part of each backbone that reads text."""
    parts, found = frozen_encoder(settings).parts, {}
    owns = [name for name in parts if name.endswith(OWN)]
    for name, source in zip(owns, _sources(settings), strict=True):
        if source.text is not None and phrases:
            try:
                found[name] = embed_texts(
                    source.text, phrases, parts[name].stop - parts[name].start
                )
            except NoText as error:
                log.warning("%s, so class names are not used.", error)
    return found


def _sources(settings: Settings) -> list[Source]:
    return find_sources(settings.backbone, settings.weights, settings.image_size, settings.channels)


def _member(source: Source, settings: Settings, pooling: str) -> FrozenEncoder:
    device = pick_device(settings.device)

    @cache
    def load() -> Backbone:
        with seeded(_CPU, "frozen backbone"):  # the same for every run, so that they share a cache
            return source.load(pooling, shared=True)

    if source.architecture["family"] not in OWN_TRANSFORMERS:
        return TorchEncoder(load(), device)
    weights = content_key(source.weights) if source.weights else load().weights_key
    graph_in_precision = partial(graph_of, (source.architecture, weights, pooling), load)
    if settings.feature_pass == "fast" and device == _CPU:
        if is_faithful(graph := graph_in_precision("int8")):
            return graph
        warn_once(
            f"In 8 bits, {source.repository.name}'s features have a cosine of only "
            f"{graph.stored.likeness:.2f} with the true ones, so float32 is used."
        )
    return _on(device, graph_in_precision("float32"))


def _on(device: torch.device, graph: GraphEncoder) -> GraphEncoder:
    stays = device.type == "cpu" or graph.stored.precision == "int8"
    return graph if stays else AcceleratedGraph(graph, device)
