"""Building a backbone's graph once, and finding it again without reading the backbone."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.numpy
import torch

from unseen.deep.backbones.load import Backbone
from unseen.deep.features.evidence_graph import SLOPE, evidence_of
from unseen.deep.features.merging_graph import MergingGraph
from unseen.deep.features.onnx_graph import IMAGE
from unseen.deep.features.torch_encoder import TorchEncoder
from unseen.deep.features.vit_graph import VitGraph
from unseen.encoders.files import write_named
from unseen.encoders.graph import (
    BUILDER,
    GraphEncoder,
    Precision,
    StoredGraph,
    likeness,
    run_features,
    start_session,
)
from unseen.encoders.pictures import made_up_picture
from unseen.encoders.store import graph_in
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, read_versioned, write_json

_LEAST_LIKENESS_TO_FLOAT32 = 0.95


def graph_of(
    identity: Any, load: Callable[[], Backbone], precision: Precision, merging: bool = False
) -> GraphEncoder:
    """The graph of the backbone that `load` gives, and that the JSON values `identity` decide."""
    key = fingerprint(BUILDER, identity, precision, merging)

    def build(folder: Path) -> StoredGraph:
        return _build(folder, load(), precision, merging)

    try:
        return _kept_in(_usable_cache(), key, build)
    except OSError:  # an old model must predict even where the cache cannot be written
        return _kept_in(_temporary_folder(), key, build)


def is_faithful(graph: GraphEncoder) -> bool:
    """Whether it gave nearly the float32 network's features when it was built."""
    return graph.stored.likeness >= _LEAST_LIKENESS_TO_FLOAT32


def _kept_in(folder: Path, key: str, build: Callable[[Path], StoredGraph]) -> GraphEncoder:
    entry = folder / f"{key}.json"
    with suppress(UserError):
        return graph_in(folder, read_versioned(entry, BUILDER))
    with entry_lock(entry):
        with suppress(UserError):  # another process built it while this one waited
            return graph_in(folder, read_versioned(entry, BUILDER))
        stored = build(folder)
        write_json(entry, {"format": BUILDER, **asdict(stored)})
    return GraphEncoder(folder, stored)


def _build(folder: Path, backbone: Backbone, precision: Precision, merging: bool) -> StoredGraph:
    side = backbone.architecture["image_size"]
    graph = VitGraph(backbone, in_8_bits=precision == "int8")
    fitted = MergingGraph(backbone, in_8_bits=True) if merging else graph
    width, heat = backbone.encoder.width, None
    model = fitted.for_each_image(fitted.features, side, width)
    features = write_named(folder, "onnx", model.SerializeToString())
    if graph.pooled:
        given = {IMAGE: [3, side, side], SLOPE: [width]}
        model = graph.model(given, {evidence_of(graph): ["rows", "columns"]})
        heat = write_named(folder, "onnx", model.SerializeToString())
    weights = write_named(folder, "safetensors", safetensors.numpy.save(graph.weights))
    picture = made_up_picture(side)
    found = run_features(start_session(folder / features, folder / weights), picture[None])[0]
    exact = TorchEncoder(backbone, torch.device("cpu")).encode(picture[None])[0]
    check = safetensors.numpy.save({"picture": picture, "features": found})
    return StoredGraph(
        precision=precision,
        image_size=side,
        pretrained=backbone.encoder.pretrained,
        parts=list(backbone.architecture["parts"]),
        likeness=round(likeness(found, exact, backbone.parts), 4),
        features=features,
        evidence=heat,
        weights=weights,
        check=write_named(folder, "safetensors", check),
    )


def _usable_cache() -> Path:
    try:
        return cache_folder("encoders")
    except UserError:
        return _temporary_folder()


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="unseen-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
