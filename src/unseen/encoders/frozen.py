"""A frozen backbone, or several side by side: from pixels to features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unseen.encoders.graph_names import rename
from unseen.encoders.pictures import as_heatmap
from unseen.support.files import fingerprint

if TYPE_CHECKING:
    import onnx

OPSET = 18
SIDE_BY_SIDE = "side by side"


class FrozenEncoder(ABC):
    """It can be pickled, and several threads may use it at once."""

    key: str
    """A hash of all that decides the features."""
    image_size: int
    pretrained: bool
    parts: dict[str, slice]
    """The feature vector's parts in order: `own`, `max@8`, or of A+B `1:own`, `2:own`."""
    batch = 1
    """How many images `encode` is best given at once."""

    @property
    def width(self) -> int:
        return max(columns.stop for columns in self.parts.values())

    @property
    def members(self) -> tuple["FrozenEncoder", ...]:
        """The backbones whose features stand side by side; most often, this one alone."""
        return (self,)

    @property
    def cache_key(self) -> str:
        """`key`, and whatever else on this machine changes the features noticeably."""
        return self.key

    @abstractmethod
    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """From uint8 N×3×S×S to float32 N×D. Each row depends on its own image alone."""

    def heatmap(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """S×S in 0-1: where one 3×S×S image raises `features @ slope`."""
        return as_heatmap(self.evidence(pixels, np.asarray(slope, np.float32)), pixels)

    @abstractmethod
    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The heatmap before smoothing and scaling, so that those of members add up."""

    @abstractmethod
    def onnx(self) -> "onnx.ModelProto":
        """A model from "images", float N×3×S×S in 0-1, to "features"."""

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]:
        """Put its files in `folder`, and return the JSON values that `load_encoder` needs."""


class SideBySide(FrozenEncoder):
    def __init__(self, members: Sequence[FrozenEncoder]) -> None:
        self._members = tuple(members)
        self.key = fingerprint(*(member.key for member in members))
        self.image_size = members[0].image_size
        self.pretrained = any(member.pretrained for member in members)
        self.batch = max(member.batch for member in members)
        self.parts = parts_from(
            [
                (f"{number}:{name}", columns.stop - columns.start)
                for number, member in enumerate(members, 1)
                for name, columns in member.parts.items()
            ]
        )

    @property
    def members(self) -> tuple[FrozenEncoder, ...]:
        return self._members

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return np.hstack([member.encode(pixels) for member in self.members])

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        slopes = np.split(slope, np.cumsum([member.width for member in self.members])[:-1])
        pairs = zip(self.members, slopes, strict=True)
        return np.sum([member.evidence(pixels, own) for member, own in pairs], axis=0)

    def onnx(self) -> "onnx.ModelProto":
        from onnx import helper

        shape = ["batch", 3, self.image_size, self.image_size]
        model = onnx_model([], {"images": shape}, {"features": ["batch", self.width]})
        graph, outputs = model.graph, []
        for number, member in enumerate(self.members, 1):
            rename(own := member.onnx().graph, f"{number}/{{}}".format)
            graph.node.append(helper.make_node("Identity", ["images"], [own.input[0].name]))
            graph.node.extend(own.node)
            graph.initializer.extend(own.initializer)
            outputs.append(own.output[0].name)
        graph.node.append(helper.make_node("Concat", outputs, ["features"], axis=1))
        return model

    def save(self, folder: Path) -> dict[str, Any]:
        return {"kind": SIDE_BY_SIDE, "members": [member.save(folder) for member in self.members]}


def side_by_side(members: Sequence[FrozenEncoder]) -> FrozenEncoder:
    return members[0] if len(members) == 1 else SideBySide(members)


def parts_from(widths: Sequence[tuple[str, int]]) -> dict[str, slice]:
    """The columns of consecutive parts, given each one's name and width."""
    ends = accumulate(width for _, width in widths)
    return {name: slice(end - width, end) for (name, width), end in zip(widths, ends, strict=True)}


def onnx_model(
    nodes: Sequence[Any],
    inputs: dict[str, Sequence[int | str]],
    outputs: dict[str, Sequence[int | str]],
    constants: Sequence[Any] = (),
) -> "onnx.ModelProto":
    """A model of standard operators, whose float inputs and outputs have these shapes."""
    from onnx import TensorProto, helper

    given, made = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, end[name]) for name in end]
        for end in (inputs, outputs)
    )
    graph = helper.make_graph(nodes, "encoder", given, made, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
