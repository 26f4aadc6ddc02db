"""A model as one ONNX file, which appears only once onnxruntime has agreed with the model."""

import json
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import EncodeError
from PIL import Image
from scipy.special import expit, logit

from unseen.linear.decision import ScoreRule
from unseen.linear.made_up import unrelated_pictures
from unseen.model.decision_graph import decision_graph
from unseen.model.model import Model
from unseen.model.readout import Readout
from unseen.support.errors import UnseenError, UserError
from unseen.support.outputs import output_file
from unseen.support.progress import waiting
from unseen.support.version import __version__

FORMAT = 2
_PRODUCER = "unseen export"
_CHECKED_BATCH_SIZES = (1, 2, 5)
_TOLERANCE = 1e-3


def export_onnx(model: Model, out: Path, unfamiliar: bool = False) -> float:
    """Write the file, and return the largest difference seen in the logits."""
    _require_no_other_file(out)
    check = model.rule.input_check and model.rule.input_check.aggregated()
    if unfamiliar and check is None:
        raise UserError(
            "This model has no input check, so it cannot tell unfamiliar images. Leave out "
            "--unfamiliar, or train again with more images."
        )
    # A copy, as the caller's network is to stay on its device.
    model = replace(model, head=deepcopy(model.head), rule=replace(model.rule, input_check=check))
    with output_file(out) as scratch, waiting("Writing and checking the ONNX file"):
        scratch.write_bytes(_serialized(model, unfamiliar))
        return _difference(model.on("cpu"), scratch)


def _require_no_other_file(out: Path) -> None:
    """Other files of ours, such as the encoder in a model's folder, are not to be replaced."""
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as stream:
            if _PRODUCER.encode() not in stream.read(64):
                raise UserError(
                    f"{out} exists, and would be lost. Choose another --out, or delete it."
                )


def _serialized(model: Model, unfamiliar: bool) -> bytes:
    whole, decision = model.onnx(), decision_graph(model.rule, len(model.classes), unfamiliar)
    whole.graph.node.extend(decision.node)
    whole.graph.initializer.extend(decision.initializer)
    del whole.graph.output[:]
    whole.graph.output.extend(decision.output)
    _forget_sources(whole.graph)
    whole.producer_name, whole.producer_version = _PRODUCER, __version__
    about = {key: json.dumps(value) for key, value in _metadata(model).items()}
    onnx.helper.set_model_props(whole, about)
    try:
        return whole.SerializeToString()
    except EncodeError:
        raise UserError(
            "One ONNX file holds at most 2 GB of weights. Train a smaller backbone."
        ) from None


def _forget_sources(graph: onnx.GraphProto) -> None:
    """PyTorch's exporter leaves stack traces, which have this machine's paths."""
    for part in (graph, *graph.node, *graph.input, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _forget_sources(attribute.g)


def _metadata(model: Model) -> dict[str, object]:
    calibration, point = model.rule.calibration, model.rule.calibration.point
    shift, threshold = [0.0] * len(model.classes), calibration.threshold
    if calibration.shift and not point.rate:  # the logits lack it, and the threshold is on them
        shift = calibration.shift
        threshold = threshold and float(expit(logit(threshold) + shift[0] - shift[1]))
    return {
        "target": model.about.target,
        "classes": model.classes,
        "image_size": model.image_size,
        "decoding": model.about.model_dump(mode="json", include={"view", "intensity"}),
        "uses_other_images": model.uses_other_images,
        "shift": shift,
        "threshold": threshold,
        "positive": None if point.positive is None else model.classes[point.positive],
        "operating_point": point.as_asked(),
        "max_error": model.rule.max_error,
        "verdict": asdict(model.about.verdict),
        "unseen_format": FORMAT,
    }


def _difference(model: Model, path: Path) -> float:
    """The session has default options, as a user's has."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    pictures, largest = unrelated_pictures(model.image_size)[::-1].transpose(0, 2, 3, 1), 0.0
    for pixels in np.split(pictures, np.cumsum(_CHECKED_BATCH_SIZES))[:-1]:
        inputs = [model.inputs(Image.fromarray(each)) for each in pixels]
        readout = model.read_inputs(inputs)
        batch = {name: np.stack([each[name] for each in inputs]) for name in inputs[0]}
        found = session.run(names, {name: v.astype(np.float32) / 255 for name, v in batch.items()})
        outputs = dict(zip(names, found, strict=True))
        expected, logits = model.rule.logits(readout.logits), outputs["logits"]
        difference = np.abs(logits - expected).max() if logits.shape == expected.shape else np.inf
        allowed = _TOLERANCE * max(1, np.abs(expected).max())
        if not difference <= allowed:
            raise _disagreement(f"logits differ from the model's by {difference:.2g}")
        if not _decides_alike(model, readout, outputs, allowed):
            raise _disagreement("decisions differ from the model's")
        largest = max(largest, float(difference))
    return largest


def _decides_alike(
    model: Model, readout: Readout, outputs: dict[str, np.ndarray], allowed: float
) -> bool:
    """Rounding may decide for an image that lies on a threshold."""
    rule, decided = model.rule, model.decide(readout)
    if isinstance(rule, ScoreRule):
        return _scores_alike(rule, readout, outputs, allowed)
    scores = readout.logits / rule.calibration.temperature + rule.calibration.offsets
    leads = [np.diff(np.sort(each))[:, -1] for each in (scores, decided.probabilities)]
    beyond = decided.margin - rule.least_margins(len(model.classes))[decided.labels]
    is_close = np.min([*leads, np.abs(beyond)], axis=0) <= 2 * allowed
    if rule.input_check:
        is_close |= np.abs(rule.input_check.excess(readout.features)) <= _TOLERANCE
    is_same = (outputs["label_index"] == decided.labels) & (outputs["refer"] == decided.refer)
    is_same &= outputs.get("unfamiliar", decided.unfamiliar) == decided.unfamiliar
    is_near = np.abs(outputs["probabilities"] - decided.probabilities) <= allowed
    return bool(is_near.all() and np.all(is_same | is_close))


def _scores_alike(
    rule: ScoreRule, readout: Readout, outputs: dict[str, np.ndarray], allowed: float
) -> bool:
    """Only where a small change of the logits would leave the decision as it is."""
    nudge = 2 * _TOLERANCE * max(1, np.abs(rule.scores(readout.logits)).max()) / rule.gain
    found, *nudged = (rule.apply(readout.features, readout.logits + k * nudge) for k in (0, -1, 1))
    is_close = (nudged[0].refer != nudged[1].refer) | (np.abs(found.margin) <= _TOLERANCE)
    if rule.input_check:
        is_close |= np.abs(rule.input_check.excess(readout.features)) <= _TOLERANCE
    is_same = outputs["refer"] == found.refer
    if "label_index" in outputs:
        is_close |= (nudged[0].labels != nudged[1].labels).any(1)
        is_same &= (outputs["label_index"] == found.labels).all(1)
    given = np.column_stack([outputs[k] for k in ("probabilities", "low", "high") if k in outputs])
    is_near = np.allclose(given, found.probabilities, 10 * _TOLERANCE, allowed)
    return bool(is_near and np.all(is_same | is_close))


def _disagreement(what: str) -> UnseenError:
    return UnseenError(
        f"The exported file's {what}, so no file was written. Upgrade onnx and onnxruntime."
    )
