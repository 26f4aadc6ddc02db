"""Writing an ONNX graph one operator at a time, and running it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

IMAGE = "image"
OPSET = 18


class Graph:
    """Values go by name, starting from one `IMAGE`. Any other input to an operator is a constant.

    Only standard operators are used, so that an exported model runs anywhere. Those that stand for
    one of ONNX Runtime's own kernels are written in the form that it recognises and fuses.
    """

    def __init__(self) -> None:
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
        """GELU's exact form also stands for the tanh one: it is within 0.0005, and faster here."""
        if activation == "quick_gelu":
            return self.op("Mul", values, self.op("Sigmoid", self.op("Mul", values, 1.702)))
        gate = self.op("Add", self.op("Erf", self.op("Div", values, 2**0.5)), 1.0)
        return self.op("Mul", self.op("Mul", values, gate), 0.5)

    def root_mean_square_norm(self, rows: str, width: int, eps: float) -> str:
        variance = self.op("ReduceMean", self.op("Pow", rows, 2.0), [-1])
        normed = self.op("Div", rows, self.op("Sqrt", self.op("Add", variance, eps)))
        return self.op("Mul", normed, np.ones(width))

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

    def finish(self, image_size: int, width: int) -> Any:
        """A graph whose one node takes each of a batch's images to the last value, of `width`.

        An exported model holds that very node. ONNX Runtime optimises a loop's body otherwise than
        a whole graph, and any difference in rounding grows at each cut to 8 bits.
        """
        value = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
        shape = (3, image_size, image_size)
        ends = [value(IMAGE, shape=shape)], [value(self.nodes[-1].output[0], shape=[width])]
        body = helper.make_graph(self.nodes, "each image", *ends, self.constants)
        loop = helper.make_node("Scan", ["images"], ["features"], body=body, num_scan_inputs=1)
        ends = [value("images", shape=[None, *shape])], [value("features", shape=[None, width])]
        return helper.make_graph([loop], "features", *ends)

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.constants.append(numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name


def serialized(graph: Any) -> bytes:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9)
    return model.SerializeToString()


def compiled(model: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """A function from images in 0-255 to their features. It starts no threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"images": pixels.astype(np.float32) / 255})[0]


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
