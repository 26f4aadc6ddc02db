"""A backbone as an ONNX graph, run by ONNX Runtime on the CPU."""

import copy
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import onnxruntime
import safetensors.numpy

from unseen.encoders.files import share, verified
from unseen.encoders.frozen import FrozenEncoder, parts_from
from unseen.support.errors import UserError
from unseen.support.files import fingerprint

if TYPE_CHECKING:
    import onnx

GRAPH = "graph"
BUILDER = 5
"""Raise this whenever `deep` makes other graphs or text embeddings of the same backbone."""
Precision = Literal["int8", "float32"]
_LEAST_LIKENESS = {"int8": 0.95, "float32": 0.9999}
_SESSIONS_KEPT = 6

_sessions: dict[str, onnxruntime.InferenceSession] = {}
_sessions_lock = Lock()


class OtherFeatures(UserError):
    """This machine does not compute the features that a graph is known to give."""


@dataclass(frozen=True)
class StoredGraph:
    """What a model stores about a graph. The last four fields name its files."""

    precision: Precision
    image_size: int
    pretrained: bool
    parts: list[tuple[str, int]]
    likeness: float
    """The cosine of its features with the network's own, on the made-up picture."""
    features: str
    """The graph from "images" to "features"."""
    evidence: str | None
    """The graph from one "image" and a "slope" to each patch's evidence, if it pools them."""
    weights: str
    """The large constants of both graphs, by name."""
    check: str
    """A made-up picture, and the features that it gave where the graph was built."""

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.features, self.evidence, self.weights, self.check)))


class GraphEncoder(FrozenEncoder):
    def __init__(self, folder: Path, stored: StoredGraph) -> None:
        self.folder, self.stored = folder.absolute(), stored
        self.key = fingerprint(stored.features, stored.weights)
        self.image_size, self.pretrained = stored.image_size, stored.pretrained
        self.parts = parts_from(stored.parts)
        for name in stored.files:
            verified(folder, name)

    @property
    def cache_key(self) -> str:
        """Rounding to 8 bits amplifies the last digits, in which releases of the runtime differ."""
        exact = self.stored.precision == "float32"
        return self.key if exact else fingerprint(self.key, onnxruntime.__version__)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        if not len(pixels):
            return np.empty((0, self.width), np.float32)
        return run_features(self._started(self.stored.features), pixels)

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        assert self.stored.evidence
        given = {"image": pixels.astype(np.float32) / 255, "slope": slope}
        return self._started(self.stored.evidence).run(None, given)[0]

    def reading_from(self, folder: Path) -> "GraphEncoder":
        """A graph is pickled as the names of its files."""
        self.save(folder)
        moved = copy.copy(self)
        moved.folder = folder.absolute()
        return moved

    def onnx(self) -> "onnx.ModelProto":
        import onnx

        model = onnx.load(verified(self.folder, self.stored.features), load_external_data=False)
        weights = safetensors.numpy.load_file(verified(self.folder, self.stored.weights))
        for tensor in model.graph.initializer:
            tensor.CopyFrom(onnx.numpy_helper.from_array(weights.pop(tensor.name), tensor.name))
        return model

    def save(self, folder: Path) -> dict[str, Any]:
        for name in self.stored.files:
            share(self.folder / name, folder)
        return {"kind": GRAPH, **asdict(self.stored)}

    def checked(self) -> "GraphEncoder":
        """Start the graph now and not on first use, which tests it on its made-up picture."""
        self._started(self.stored.features)
        return self

    def _started(self, name: str) -> onnxruntime.InferenceSession:
        key = fingerprint(name, self.stored.weights, self.stored.check)
        with _sessions_lock:
            if (session := _sessions.pop(key, None)) is None:
                weights = verified(self.folder, self.stored.weights)
                session = start_session(verified(self.folder, name), weights)
                if name == self.stored.features:
                    self._require_known_features(session)
            _sessions[key] = session
            if len(_sessions) > _SESSIONS_KEPT:
                del _sessions[next(iter(_sessions))]
        return session

    def _require_known_features(self, session: onnxruntime.InferenceSession) -> None:
        known = safetensors.numpy.load(verified(self.folder, self.stored.check).read_bytes())
        found = run_features(session, known["picture"][None])[0]
        cosine = likeness(found, known["features"], self.parts)
        if not cosine >= _LEAST_LIKENESS[self.stored.precision]:
            raise OtherFeatures(
                f"onnxruntime {onnxruntime.__version__} on this machine does not compute the "
                f"features that the model in {self.folder} was trained on (a test image gives a "
                f"cosine of {cosine:.4f} with its stored features), so its answers would be wrong. "
                "Install another release of onnxruntime, or use another machine."
            )


def start_session(graph: Path, weights: Path) -> onnxruntime.InferenceSession:
    """It starts no threads: one image on each core wastes less than sharing an image."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    content = graph.read_bytes()
    stored = safetensors.numpy.load_file(weights)
    names = [name for name in stored if name.encode() in content]
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(stored[name]) for name in names]
    options.add_external_initializers(names, values)
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


def run_features(session: onnxruntime.InferenceSession, pixels: np.ndarray) -> np.ndarray:
    return session.run(None, {"images": pixels.astype(np.float32) / 255})[0]


def likeness(first: np.ndarray, second: np.ndarray, parts: dict[str, slice]) -> float:
    """The mean cosine between two feature vectors' parts. Parts that are equal count as 1."""
    pairs = [(first[columns], second[columns]) for columns in parts.values()]
    cosines = [
        1.0 if np.array_equal(a, b) else a @ b / np.sqrt((a @ a) * (b @ b)) for a, b in pairs
    ]
    return float(np.mean(cosines))
