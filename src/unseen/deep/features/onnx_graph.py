"""Writing an ONNX graph one operator at a time."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from torch import Tensor

from unseen.encoders.frozen import onnx_model
from unseen.support.files import fingerprint

IMAGE = "image"
_LEAST_EXTERNAL_BYTES = 1 << 14


class Graph:
    """Values go by name, starting from one `IMAGE`. Any other input to an operator is a constant.

    Only standard operators are used, so that an exported model runs anywhere. Those that stand for
    one of ONNX Runtime's own kernels are written in the form that it recognises and fuses.
    """

    def __init__(self, in_8_bits: bool) -> None:
        self.in_8_bits = in_8_bits
        self.weights: dict[str, np.ndarray] = {}
        """The large constants, named by content, so that several graphs can share one file."""
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, outputs: int, *inputs: Any, **attributes: Any) -> list[str]:
        names = [f"value{len(self.nodes)}.{i}" for i in range(outputs)]
        given = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names

    def activate(self, values: str, activation: str) -> str:
        """In 8 bits, exact GELU stands for the tanh form: it is within 0.0005, and faster here."""
        if activation == "quick_gelu":
            return self.op("Mul", values, self.op("Sigmoid", self.op("Mul", values, 1.702)))
        if activation == "gelu" or self.in_8_bits:
            gate = self.op("Erf", self.op("Div", values, 2**0.5))
        else:
            cubic = self.op("Add", values, self.op("Mul", self.op("Pow", values, 3.0), 0.044715))
            gate = self.op("Tanh", self.op("Mul", cubic, (2 / np.pi) ** 0.5))
        gate = self.op("Add", gate, 1.0)
        return self.op("Mul", self.op("Mul", values, gate), 0.5)

    def product(self, inputs: str, weight: np.ndarray, bias: np.ndarray | None) -> str:
        """A linear layer in 8 bits, with the inputs' range measured as it runs."""
        values, scales = quantize(weight)
        rounded, scale, zero = self.ops("DynamicQuantizeLinear", 3, inputs)
        sums = self.op("MatMulInteger", rounded, values.T, zero, np.zeros(len(values), np.int8))
        sums = self.op("Cast", sums, to=TensorProto.FLOAT)
        product = self.op("Mul", sums, self.op("Mul", scale, scales))
        return product if bias is None else self.op("Add", product, bias)

    def exact_product(self, inputs: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.op("Gemm", inputs, weight.T, bias)

    def transposed_product(self, rows: str, weight: np.ndarray, is_exact: bool) -> str:
        """`rows @ weight`, from the constant that one of the two products above has stored."""
        if is_exact:
            return self.op("Gemm", rows, weight.T, transB=1)
        values, scales = quantize(weight)
        stored = self.op("Cast", values.T, to=TensorProto.FLOAT)
        return self.op("Gemm", self.op("Mul", rows, scales), stored, transB=1)

    def model(
        self, inputs: Mapping[str, Sequence[Any]], outputs: Mapping[str, Sequence[Any]]
    ) -> ModelProto:
        """The operators that lead to `outputs`, and their constants."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self.constants if constant.name in needed]
        return onnx_model(nodes[::-1], inputs, outputs, constants)

    def for_each_image(self, output: str, image_size: int, width: int) -> ModelProto:
        """A model whose one node takes each of a batch's images to `output`.

        An exported model holds that very node. ONNX Runtime optimises a loop's body otherwise than
        a whole graph, and any difference in rounding grows at each cut to 8 bits.
        """
        shape = (3, image_size, image_size)
        body = self.model({IMAGE: shape}, {output: [width]}).graph
        weights = [constant for constant in body.initializer if constant.name in self.weights]
        small = [constant for constant in body.initializer if constant.name not in self.weights]
        body = helper.make_graph(body.node, "each image", body.input, body.output, small)
        loop = helper.make_node("Scan", ["images"], ["features"], body=body, num_scan_inputs=1)
        ends = {"images": ["batch", *shape]}, {"features": ["batch", width]}
        return onnx_model([loop], *ends, weights)

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"constant{len(self.constants):05}"
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        # ONNX Runtime only has its faster convolution for a kernel within the loop's body.
        if array.ndim not in (2, 3) or array.nbytes < _LEAST_EXTERNAL_BYTES:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        array = np.ascontiguousarray(array)
        name = fingerprint(array.shape, str(array.dtype), hashlib.sha256(array.data).hexdigest())
        if name in self.weights:
            return name
        self.weights[name] = array
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(name=name, dims=array.shape, data_type=kind)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights")
        self.constants.append(tensor)
        return name


def quantize(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 values and a scale for each row.

    Without VNNI, x86 adds the products of two neighbouring weights in 16 bits. Keeping each such
    pair's sum within 128 rules out overflow, and is finer than the usual cut to 7 bits.
    """
    pairs = np.abs(weight[:, :-1:2] + weight[:, 1::2]).max(1)
    scale = np.maximum(np.maximum(pairs, np.abs(weight).max(1)) / 127, 1e-30)
    return np.rint(weight / scale[:, None]).astype(np.int8), scale


def array(tensor: Tensor) -> np.ndarray:
    """A copy in float64, so that rounding to 8 bits comes out the same on every machine."""
    return tensor.detach().cpu().float().numpy().astype(np.float64)
