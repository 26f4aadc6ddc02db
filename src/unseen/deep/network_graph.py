"""A trained network as an ONNX graph."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from unseen.deep.backbones.layers import twin
from unseen.deep.trained_network import TrainedNetwork
from unseen.support.errors import UnseenError, UserError, import_extra

_OPSET = 18
_MOST_BYTES = 2 << 30


def network_graph(trained: TrainedNetwork) -> Any:
    """From "inputs" to "raw_logits", and from pixels also to "features"."""
    import_extra("onnxscript", "onnx", "Exporting a trained network to ONNX")
    if sum(tensor.nbytes for tensor in trained.state_dict().values()) >= _MOST_BYTES:
        raise UserError("One ONNX file holds at most 2 GB of weights. Train a smaller backbone.")
    plain = twin(trained) if trained.device.type == "cpu" else copy.deepcopy(trained).cpu()
    for module in plain.modules():  # transformers' fused attention cannot be exported from Swin
        if hasattr(config := getattr(module, "config", None), "_attn_implementation"):
            config._attn_implementation = "eager"  # type: ignore[union-attr]
    side, takes_features = trained.task.settings.image_size, trained.task.inputs == "features"
    shape = [trained.description["architecture"]["width"]] if takes_features else [3, side, side]
    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                plain.network if takes_features else plain,
                (torch.rand(3, *shape, generator=torch.Generator().manual_seed(0)),),
                input_names=["inputs"],
                output_names=["raw_logits"] if takes_features else ["features", "raw_logits"],
                dynamic_shapes=({0: "batch"},),
                opset_version=_OPSET,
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
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its notices concern its own internals, and the export is checked afterwards."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
