"""A DecisionRule in standard ONNX operators. It follows `DecisionRule.apply` step by step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule, ScoreRule
from unseen.linear.input_check import InputCheck


@dataclass
class _Builder:
    """Calling it adds an operator, and returns the name of its first result."""

    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def __call__(self, operator: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        """An input that is not a name becomes a constant: int64 for integers, else float32."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        out = out or f"decision/{len(self.nodes)}"
        results = [out, f"{out}/positions"] if operator == "TopK" else [out]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return out

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"decision/constant {len(self.constants)}"
        kind = np.int64 if array.dtype.kind == "i" else np.float32
        self.constants.append(numpy_helper.from_array(array.astype(kind), name))
        return name


def decision_graph(rule: DecisionRule, classes: int, unfamiliar: bool = False) -> GraphProto:
    """From "features" and "raw_logits" to the outputs of an exported file, in opset 18."""
    add, rows = _Builder(), {"probabilities": [classes], "label_index": []}
    if isinstance(rule, ScoreRule):
        is_answered, rows = rule.nodes(
            add, add("Add", add("Mul", "raw_logits", rule.gain), rule.offset)
        )
    else:
        is_answered = _classes(add, rule, classes)
    if rule.input_check:
        is_answered = add("And", is_answered, add("Not", _flags(add, rule.input_check)))
    add("Not", is_answered, out="refer")

    value, kinds = helper.make_tensor_value_info, {"label_index": TensorProto.INT64}
    inputs = [
        value(name, TensorProto.FLOAT, ["batch", None]) for name in ("features", "raw_logits")
    ]
    outputs = [
        value("logits", TensorProto.FLOAT, ["batch", classes]),
        *[value("unfamiliar", TensorProto.BOOL, ["batch"])] * unfamiliar,
        *(
            value(name, kinds.get(name, TensorProto.FLOAT), ["batch", *row])
            for name, row in rows.items()
        ),
        value("refer", TensorProto.BOOL, ["batch"]),
    ]
    return helper.make_graph(add.nodes, "decision", inputs, outputs, add.constants)


def _classes(add: _Builder, rule: DecisionRule, classes: int) -> str:
    calibration = rule.calibration
    scaled = add("Div", "raw_logits", float(calibration.temperature))
    add("Add", scaled, calibration.logits(np.zeros(classes)), out="logits")
    shifted = add("Add", scaled, np.array(calibration.shift or 0, float))
    probabilities = add("Softmax", shifted, axis=1, out="probabilities")
    labels = _labels(add, calibration, scaled, probabilities)

    ranked = add("TopK", add("Add", scaled, calibration.offsets), [classes])
    others = add("ReduceLogSumExp", add("Slice", ranked, [1], [classes], [1]), [1], keepdims=0)
    margin = add("Sub", add("Gather", ranked, 0, axis=1), others)
    is_clear = add("GreaterOrEqual", margin, add("Gather", rule.least_margins(classes), labels))
    confidence = add("GatherElements", probabilities, add("Unsqueeze", labels, [1]), axis=1)
    highest = add("ReduceMax", probabilities, [1], keepdims=0)
    is_most_probable = add("GreaterOrEqual", add("Squeeze", confidence, [1]), highest)
    return add("And", is_clear, is_most_probable)


def _labels(add: _Builder, calibration: Calibration, scaled: str, probabilities: str) -> str:
    if not calibration.point.rate or calibration.threshold is None:
        return add("ArgMax", scaled, axis=1, keepdims=0, out="label_index")
    threshold = np.float32(calibration.threshold)
    if float(threshold) < calibration.threshold:  # rounding must not move an image across it
        threshold = np.nextafter(threshold, np.float32(2))
    is_second = add("GreaterOrEqual", add("Gather", probabilities, 1, axis=1), threshold)
    return add("Cast", is_second, to=TensorProto.INT64, out="label_index")


def _flags(add: _Builder, check: InputCheck) -> str:
    moved = "features" if check.origin is None else add("Sub", "features", check.origin)
    parts = [add("Slice", moved, [start], [stop], [1]) for start, stop in check.columns]
    units = [add("Div", part, add("Max", add("ReduceL2", part, [1]), 1e-12)) for part in parts]
    points = add("Div", add("Concat", *units, axis=1), len(parts) ** 0.5)

    def distance(span: np.ndarray) -> str:
        return add(
            "Sub", 1.0, add("ReduceSumSquare", add("MatMul", points, span.T), [1], keepdims=0)
        )

    is_far = add("Greater", distance(check.familiar), check.limit)
    return add(
        "Or", is_far, add("Less", distance(check.blank), check.blank_limit), out="unfamiliar"
    )
