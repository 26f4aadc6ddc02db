"""A model as one ONNX file, which appears only once onnxruntime has agreed with the model."""

import copy
import json
import logging
import mmap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import expit, logit
from torch import Tensor, nn

from unseen.deep.backbones.layers import twin
from unseen.deep.features.in_model import fast_parts, put_in_fast_passes
from unseen.linear.calibration import Familiarity
from unseen.model.model import Model
from unseen.support.errors import UnseenError, UserError, import_extra
from unseen.support.files import atomic

FORMAT = 1
OPSET = 18
INPUT, OUTPUT, FLAG = "images", "logits", "unfamiliar"
_CHECKED_BATCH_SIZES = (1, 2, 5)
_TOLERANCE = 1e-3
_MOST_BYTES = 2 << 30


class _Flagging(nn.Module):
    """A model's logits, and which of the images are unfamiliar."""

    def __init__(self, model: Model, familiarity: Familiarity) -> None:
        super().__init__()
        self.model, self.familiarity = model, familiarity

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        described, logits = self.model.read_out(images)
        return self.model.calibration.logits(logits), self.familiarity.flags(described)


def export_onnx(model: Model, out: Path, *, unfamiliar: bool = False) -> float:
    """Write the file, and return the largest difference seen in the logits."""
    if out.is_dir() or (out.exists() and out.suffix.lower() != ".onnx"):
        raise UserError(f"{out} exists and is no ONNX file. Give --out a name such as model.onnx.")
    if out.exists() and out.stat().st_size and not _is_ours(out):
        raise UserError(
            f"{out} was not written by unseen, and would be lost. Choose another --out."
        )
    familiarity = model.calibration.familiarity if unfamiliar else None
    if unfamiliar and familiarity is None:
        raise UserError(
            "This model cannot tell unfamiliar images, which takes 20 validation images and its "
            "calibration.safetensors. Leave out --unfamiliar, or train on more images."
        )
    if model.device.type != "cpu":
        model = copy.deepcopy(model).cpu()
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, "onnx", "Exporting to ONNX")
    if _size(model) >= _MOST_BYTES:
        raise UserError("One ONNX file holds at most 2 GB of weights. Train a smaller backbone.")
    with atomic(out) as scratch:
        scratch.touch()  # a folder that cannot be written fails before the work
        _write(model, scratch, familiarity)
        return _check(model, scratch, familiarity)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as file:
        return file.rfind(b"unseen_format") >= 0


def _size(model: Model) -> float:
    """About the bytes of the file. A fast pass holds most weights in one byte, not four."""
    fast = sum(weight.nbytes for part in fast_parts(model) for weight in part.parameters())
    return sum(tensor.nbytes for tensor in model.state_dict().values()) - 0.6 * fast


def _write(model: Model, path: Path, familiarity: Familiarity | None) -> None:
    plain = _with_plain_attention(model)
    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                _Flagging(plain, familiarity).eval() if familiarity else plain,
                (_images(3, model.image_size),),
                input_names=[INPUT],
                output_names=[OUTPUT, FLAG] if familiarity else [OUTPUT],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise UnseenError(
            f"PyTorch cannot export this network to ONNX: {cause}. Use `unseen predict` or "
            "`unseen.load_model`, or train with another backbone."
        ) from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(
        classes=json.dumps(model.classes),
        image_size=str(model.image_size),
        **{key: json.dumps(value) for key, value in _labelling(model).items()},
        uses_other_images=json.dumps(model.network.uses_other_images),
        unseen_format=str(FORMAT),
    )
    written = program.model_proto
    put_in_fast_passes(written, model)
    path.write_bytes(written.SerializeToString())


def _with_plain_attention(model: Model) -> Model:
    """transformers' fused attention cannot be exported from Swin and its like."""
    model = twin(model)
    for module in model.modules():
        if hasattr(config := getattr(module, "config", None), "_attn_implementation"):
            config._attn_implementation = "eager"  # type: ignore[union-attr]
    return model


def _labelling(model: Model) -> dict[str, object]:
    """How to get `predict`'s labels and probabilities from the logits."""
    calibration, point = model.calibration, model.calibration.point
    shift, threshold = [0.0] * len(model.classes), calibration.threshold
    if calibration.shift and not point.rate:  # the logits lack it, and the threshold is on them
        shift = calibration.shift
        threshold = threshold and float(expit(logit(threshold) + shift[0] - shift[1]))
    return {
        "shift": shift,
        "threshold": threshold,
        "positive": model.classes[point.positive_class] if len(model.classes) == 2 else None,
        "operating_point": point.as_asked(),
    }


def _check(model: Model, path: Path, familiarity: Familiarity | None) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    largest = 0.0
    for count in _CHECKED_BATCH_SIZES:
        images = _images(count, model.image_size)
        with torch.no_grad():
            expected = model(images).numpy()
        actual, *flags = session.run(None, {INPUT: images.numpy()})
        difference = np.abs(actual - expected).max() if actual.shape == expected.shape else np.inf
        if not difference <= _TOLERANCE * max(1, np.abs(expected).max()):
            raise UnseenError(
                f"onnxruntime's logits for a batch of {count} differ from the model's by "
                f"{difference:.2g}, so no file was written. Upgrade onnxscript and onnxruntime."
            )
        if familiarity and not _flags_agree(model, familiarity, images, flags[0]):
            raise UnseenError(
                "onnxruntime calls other images unfamiliar than the model does, so no file was "
                "written. Upgrade onnxscript and onnxruntime."
            )
        largest = max(largest, float(difference))
    return largest


@torch.no_grad()
def _flags_agree(model: Model, familiarity: Familiarity, images: Tensor, flags: np.ndarray) -> bool:
    """Rounding may decide for an image at the very limit."""
    beyond = familiarity.distances(model.read_out(images)[0]).numpy() - familiarity.limit
    return bool(np.all((flags == (beyond > 0)) | (np.abs(beyond) < _TOLERANCE)))


def _images(count: int, size: int) -> Tensor:
    """Coloured blotches with grain, which differ from each other more than plain noise does."""
    generator = torch.Generator().manual_seed(count)
    blotches = F.interpolate(torch.rand(count, 3, 4, 4, generator=generator), size, mode="bilinear")
    images = 0.8 * blotches + 0.2 * torch.rand(blotches.shape, generator=generator)
    return (images * 255).round() / 255


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its notices concern its own internals, and the check says whether it worked."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
