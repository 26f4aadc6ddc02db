"""`Tiles.encode` as ONNX operators, for an exported model."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from unseen.encoders.frozen import onnx_model
from unseen.encoders.graph_names import rename
from unseen.encoders.views.tiles import MOST_CHANNELS, RIDGE, Tiles

_NEWTON_STEPS = 18
"""Each squares the error, which starts below 1 - RIDGE / MOST_CHANNELS."""


def tiles_graph(tiles: Tiles) -> ModelProto:
    """From "tiles", a batch of pictures that share a grid, to "features"."""
    side, kept = tiles.image_size, min(tiles.channels, MOST_CHANNELS)
    given = {tiles.input: ["batch", 3, "height", "width"]}
    model = onnx_model([], given, {"features": ["batch", tiles.width]})
    graph, backbone = model.graph, tiles.backbone.onnx().graph
    rename(backbone, "backbone/{}".format)

    def op(kind: str, *inputs: Any, to_name: str = "", outputs: int = 1, **attributes: Any) -> str:
        """The last output's name. Inputs other than names are constants."""
        stem = f"step{len(graph.node)}"
        names = [x if isinstance(x, str) else f"{stem}.in{i}" for i, x in enumerate(inputs)]
        for name, value in zip(names, inputs, strict=True):
            if not isinstance(value, str):
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        made = [to_name or f"{stem}.out{i}" for i in range(outputs)]
        graph.node.append(helper.make_node(kind, names, made, **attributes))
        return made[-1]

    batch = op("Shape", tiles.input, end=1)
    counts = op("Div", op("Shape", tiles.input, start=2), [side])
    rows, columns = (op("Gather", counts, [axis]) for axis in (0, 1))
    grid = op(
        "Reshape", tiles.input, op("Concat", batch, [3], rows, [side], columns, [side], axis=0)
    )
    grid = op("Transpose", grid, perm=[0, 2, 4, 1, 3, 5])
    op("Reshape", grid, [-1, 3, side, side], to_name=backbone.input[0].name)
    graph.node.extend(backbone.node)
    graph.initializer.extend(backbone.initializer)
    patches = op(
        "Reshape", backbone.output[0].name, op("Concat", batch, [-1, tiles.channels], axis=0)
    )

    some = op("Cast", op("Slice", patches, [0], [kept], [2]), to=TensorProto.DOUBLE)
    some, unit = op("Sub", some, op("ReduceMean", some, [1])), np.eye(kept)
    scatter = op("MatMul", op("Transpose", some, perm=[0, 2, 1]), some)
    trace = op("Add", op("ReduceSum", op("Mul", scatter, unit), [1, 2]), 1e-12)
    scatter = op("Add", op("Div", scatter, trace), RIDGE / kept * unit)
    inverse: Any = unit / (1 + RIDGE)
    for _ in range(_NEWTON_STEPS):  # ONNX has no operator that inverts a matrix
        inverse = op("MatMul", inverse, op("Sub", 2 * unit, op("MatMul", scatter, inverse)))
    distances = op("ReduceSum", op("Mul", op("MatMul", some, inverse), some), [2])
    parts = []
    for few in tiles.rarest:
        chosen = op(
            "GatherND", patches, op("TopK", distances, [few], axis=1, outputs=2), batch_dims=1
        )
        parts.append(op("ReduceMean", chosen, [1], keepdims=0))
    op("Concat", *parts, to_name="features", axis=1)
    return model
