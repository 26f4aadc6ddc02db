"""Which backbones get the fast pass, and its graph, which is built once and kept in the cache."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np
import torch
import torch.nn.functional as F

from unseen.deep.backbones.families import OWN_TRANSFORMERS
from unseen.deep.backbones.load import Backbone, join
from unseen.deep.features.engines import Engine, exact_engine
from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.support.array_files import DamagedFile
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import log

FAST = "int8"
"""Models store this name, and predict through the pass that it stands for."""
_LEAST_LIKENESS = 0.95
_ENGINES_KEPT = 3

_engines: dict[str, Engine] = {}
_engines_lock = Lock()
_faults: dict[str, str] = {}


def with_fast_pass(backbone: Backbone) -> Backbone:
    """The same backbone, with the fast pass for each member that it serves well."""
    return join(
        [
            replace(member, architecture={**member.architecture, "fast": FAST})
            if member.architecture["family"] in OWN_TRANSFORMERS and _passes_its_check(member)
            else member
            for member in backbone.members
        ]
    )


def fast_engine(backbone: Backbone) -> Engine:
    from unseen.deep.features.onnx_graph import compiled

    with _engines_lock:
        engine = _engines.pop(backbone.key, None) or Engine(compiled(fast_graph(backbone)))
        _engines[backbone.key] = engine
        if len(_engines) > _ENGINES_KEPT:
            del _engines[next(iter(_engines))]
    return engine


def fast_graph(backbone: Backbone) -> bytes:
    """An ONNX model from images, N×3×size×size in 0-1, to their features."""
    from unseen.deep.features.fast_vit import vit_graph
    from unseen.deep.features.onnx_graph import serialized

    graph = None
    try:
        path = _entry(backbone, "safetensors")
        with entry_lock(path):
            with suppress(DamagedFile):
                return load_tensors(path)[0]["graph"].numpy().tobytes()
            graph = serialized(vit_graph(backbone))
            save_tensors(path, {"graph": torch.frombuffer(bytearray(graph), dtype=torch.uint8)})
    except (OSError, UserError):  # a model must predict even where nothing can be written
        pass
    return graph or serialized(vit_graph(backbone))


def made_up_pictures(count: int, side: int) -> np.ndarray:
    """uint8 images of coloured blobs."""
    blobs = torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    return (F.interpolate(blobs, side, mode="bilinear") * 255).byte().numpy()


def _passes_its_check(backbone: Backbone) -> bool:
    passed = _entry(backbone, "checked")
    if not passed.exists() and backbone.key not in _faults:
        try:
            _require_likeness(backbone)
        except Exception as error:  # ONNX Runtime's errors share no base class
            _faults[backbone.key] = str(error)
        else:
            with suppress(OSError):
                passed.touch()
    if backbone.key in _faults:
        fault = _faults[backbone.key]
        log.warning("The fast feature pass cannot be used (%s), so float32 is used.", fault)
    return backbone.key not in _faults


def _require_likeness(backbone: Backbone) -> None:
    picture = made_up_pictures(1, backbone.architecture["image_size"])
    engines = fast_engine(backbone), exact_engine(backbone.encoder, torch.device("cpu"))
    fast, exact = (torch.from_numpy(engine.run(picture)) for engine in engines)
    cosines = [F.cosine_similarity(fast[:, at], exact[:, at]) for at in backbone.parts.values()]
    if not (likeness := torch.cat(cosines).mean().item()) >= _LEAST_LIKENESS:
        raise ArithmeticError(f"its features have a cosine of only {likeness:.2f} with float32's")


def _entry(backbone: Backbone, suffix: str) -> Path:
    return cache_folder("graphs") / f"{fingerprint(FAST, backbone.key)}.{suffix}"
