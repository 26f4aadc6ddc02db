"""A float32 graph on a GPU. PyTorch runs its operators, so the graph is all that a model stores."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from onnx import GraphProto, helper, numpy_helper
from torch import Tensor

from unseen.deep.features.on_device import batch_on, run_on
from unseen.encoders.graph import GraphEncoder

# Only in the forms that vit_graph.py writes. Integer constants arrive as Python lists.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Concat": lambda *pieces, axis: torch.cat(pieces, axis),
    "Conv": lambda images, kernel, strides: _patch_products(images, kernel, strides[0]),
    "Div": torch.div,
    "Erf": torch.erf,
    "Gather": lambda rows, at, axis=0: rows[(slice(None),) * axis + (at,)],
    "Gemm": lambda a, b, bias=0, transB=0: a @ (b.T if transB else b) + bias,
    "Identity": lambda values: values,
    "LayerNormalization": lambda rows, gain, shift, epsilon: F.layer_norm(
        rows, gain.shape, gain, shift, epsilon
    ),
    "MatMul": torch.matmul,
    "Mul": torch.mul,
    "Pad": lambda rows, pads: F.pad(rows, (0, 0, pads[0], 0)),
    "Pow": torch.pow,
    "Reciprocal": torch.reciprocal,
    "ReduceMax": lambda values, axes: values.amax(axes, keepdim=True),
    "ReduceMean": lambda values, axes, keepdims: values.mean(axes),
    "ReduceSum": lambda values, axes: values.sum(axes, keepdim=True),
    "Reshape": torch.reshape,
    "Round": torch.round,
    "Sigmoid": torch.sigmoid,
    "Slice": lambda rows, starts, ends: rows[starts[0] : ends[0]],
    "Softmax": lambda scores: scores.softmax(-1),
    "Split": lambda values, num_outputs: values.chunk(num_outputs),
    "Sqrt": torch.sqrt,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "TopK": lambda values, count, largest: values.topk(count[0], largest=bool(largest)),
    "Transpose": lambda values, perm=(1, 0): values.permute(perm),
    "Unsqueeze": lambda values, axes: values.unsqueeze(axes[0]),
}


class AcceleratedGraph(GraphEncoder):
    def __init__(self, graph: GraphEncoder, device: torch.device) -> None:
        super().__init__(graph.folder, graph.stored)
        self.device, self.batch = device, batch_on(device)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return run_on(self.device, lambda images: self._network(images), pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (GraphEncoder(self.folder, self.stored), self.device)

    @cached_property
    def _network(self) -> Callable[[Tensor], Tensor]:
        graph = self.onnx().graph
        body = helper.get_node_attr_value(graph.node[0], "body")
        body.initializer.extend(graph.initializer)
        return torch.vmap(_as_function(body, self.device))


def _as_function(graph: GraphProto, device: torch.device) -> Callable[[Tensor], Tensor]:
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    constants = {
        name: torch.tensor(array).to(device) if array.dtype.kind == "f" else array.tolist()
        for name, array in arrays.items()
    }
    last_use = {name: step for step, node in enumerate(graph.node) for name in node.input}
    steps = [
        (
            _OPERATORS[node.op_type],
            list(node.input),
            {each.name: helper.get_attribute_value(each) for each in node.attribute},
            list(node.output),
        )
        for node in graph.node
    ]
    first, last = graph.input[0].name, graph.output[0].name

    def run(image: Tensor) -> Tensor:
        values = constants | {first: image}
        for step, (operator, inputs, attributes, outputs) in enumerate(steps):
            found = operator(*(values[name] for name in inputs), **attributes)
            values.update(zip(outputs, found if len(outputs) > 1 else [found], strict=True))
            for name in {name for name in inputs if last_use[name] == step}:
                del values[name]
        return values[last]

    return run


def _patch_products(images: Tensor, kernel: Tensor, side: int) -> Tensor:
    """A convolution of patches that do not overlap. cuDNN's own would round to TF32."""
    patches = images.unfold(2, side, side).unfold(3, side, side)
    return torch.einsum("ncyxij,ocij->noyx", patches, kernel)
