"""A model's encoder, head and correction as one ONNX graph."""

from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from unseen.encoders.graph_names import rename
from unseen.linear.layers import Linear

if TYPE_CHECKING:
    from unseen.model.model import Model


def logits_graph(model: "Model") -> Any:
    """From "images" to "features" and "raw_logits"."""
    if isinstance(model.head, Linear):
        assert model.encoder is not None
        joined = model.encoder.onnx()
        _add_product(joined.graph, "features", model.head.weight, model.head.bias, "first_logits")
    elif model.encoder:
        joined, network = model.encoder.onnx(), model.head.onnx().graph
        links = {"inputs": "features", "raw_logits": "first_logits"}
        rename(network, lambda name: links.get(name, f"network/{name}"))
        joined.graph.node.extend(network.node)
        joined.graph.initializer.extend(network.initializer)
    else:
        joined = model.head.onnx()
        links = {"inputs": "images", "features": "features", "raw_logits": "first_logits"}
        rename(joined.graph, lambda name: links.get(name, f"network/{name}"))
    graph = joined.graph
    if correction := model.correction:
        graph.node.append(
            helper.make_node("Concat", ["features", "first_logits"], ["both"], axis=1)
        )
        weight = np.hstack([correction.weight, correction.mixing])
        _add_product(graph, "both", weight, correction.bias, "raw_logits")
    else:
        graph.node.append(helper.make_node("Identity", ["first_logits"], ["raw_logits"]))
    del graph.output[:]
    for name, width in {"features": None, "raw_logits": len(model.classes)}.items():
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width]))
    return joined


def _add_product(graph: Any, rows: str, weight: np.ndarray, bias: np.ndarray, name: str) -> None:
    constants = {f"{name}.weight": weight, f"{name}.bias": bias}
    for key, values in constants.items():
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), key))
    graph.node.append(helper.make_node("Gemm", [rows, *constants], [name], transB=1))
