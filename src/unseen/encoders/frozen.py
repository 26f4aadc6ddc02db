"""A frozen backbone, or several side by side: from a picture to its features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from unseen.data.images.decode import resize
from unseen.encoders.graph_names import rename
from unseen.encoders.pictures import as_heatmap
from unseen.support.files import fingerprint

if TYPE_CHECKING:
    import onnx

OPSET = 18
_SEVERAL_SUMMARIES = 3
SIDE_BY_SIDE = "side by side"
Inputs = dict[str, np.ndarray]
"""What an encoder sees of one picture: uint8 3×H×W pixels, by the name of each input."""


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
    input = "images"
    """The name of the pixels that it takes. Members with the same name share them."""

    @property
    def width(self) -> int:
        return max(columns.stop for columns in self.parts.values())

    @property
    def members(self) -> tuple["FrozenEncoder", ...]:
        """The encoders whose features stand side by side. Each is cached on its own."""
        return (self,)

    @property
    def summarised_outputs(self) -> list[slice]:
        """The columns of each `own`, where several backbones each give several summaries too."""
        owners = [member for member in self.members for _ in member.parts]
        found = [
            columns
            for (name, columns), member in zip(self.parts.items(), owners, strict=True)
            if name.endswith("own") and len(member.parts) > _SEVERAL_SUMMARIES
        ]
        return found if len(found) > 1 else []

    @property
    def cache_key(self) -> str:
        """`key`, and whatever else on this machine changes the features noticeably."""
        return self.key

    def inputs(self, picture: Image.Image) -> Inputs:
        by_input = {member.input: member for member in self.members}
        return {name: member.pixels_of(picture) for name, member in by_input.items()}

    def features(self, inputs: Sequence[Inputs]) -> np.ndarray:
        """float32 N×D, from the `inputs` of N pictures. Each row depends on its own alone."""
        return self.encode(np.stack([each[self.input] for each in inputs]))

    def heatmap(self, picture: Image.Image, slope: np.ndarray) -> np.ndarray:
        """In 0-1, over the whole picture: where it raises `features @ slope`."""
        inputs, ends = self.inputs(picture), np.cumsum([each.width for each in self.members])
        slopes = np.split(np.asarray(slope, np.float32), ends[:-1])
        maps = [
            member.over_picture(member.evidence(inputs[member.input], own), picture.size)
            for member, own in zip(self.members, slopes, strict=True)
        ]
        return as_heatmap(maps, self.image_size)

    def pixels_of(self, picture: Image.Image) -> np.ndarray:
        """Squashed to a square, unless one of `views` shows it in another way."""
        return resize(picture, self.image_size)

    def over_picture(self, evidence: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The part of a map over `pixels_of` that covers a picture of this size."""
        return evidence

    def reading_from(self, folder: Path) -> "FrozenEncoder":
        """The same encoder, for a worker that can see `folder` and none of its other files."""
        return self

    @abstractmethod
    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """From a batch of `pixels_of` to float32 N×D."""

    @abstractmethod
    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """A map over one image's pixels, of any size: each cell's share of `features @ slope`."""

    @abstractmethod
    def onnx(self) -> "onnx.ModelProto":
        """A model from each `input`, as float N×3×H×W in 0-1, to "features"."""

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

    def features(self, inputs: Sequence[Inputs]) -> np.ndarray:
        return np.hstack([member.features(inputs) for member in self.members])

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        raise NotImplementedError("`heatmap` asks each member")

    def onnx(self) -> "onnx.ModelProto":
        from onnx import helper

        model = onnx_model([], {}, {"features": ["batch", self.width]})
        graph, outputs = model.graph, []
        for number, member in enumerate(self.members, 1):
            own = member.onnx().graph
            if member.input not in [given.name for given in graph.input]:
                graph.input.extend(own.input)
            rename(own, f"{number}/{{}}".format)
            graph.node.append(helper.make_node("Identity", [member.input], [own.input[0].name]))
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
    inputs: Mapping[str, Sequence[Any]],
    outputs: Mapping[str, Sequence[Any]],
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
