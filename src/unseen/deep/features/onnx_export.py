"""Any PyTorch network as an ONNX model."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import onnx
import torch
from torch import nn

from unseen.deep.backbones.layers import twin
from unseen.encoders.frozen import OPSET
from unseen.support.errors import UnseenError, import_extra


def exported(
    network: nn.Module, name: str, shape: Sequence[int], outputs: Sequence[str]
) -> onnx.ModelProto:
    """A model from the float input `name`, a batch of arrays of this `shape`, to `outputs`."""
    import_extra("onnxscript", "onnx", "Exporting this network to ONNX")
    network = twin(network).eval()
    for module in network.modules():
        # transformers' fused attention cannot be exported from Swin and its like.
        if hasattr(config := getattr(module, "config", None), "_attn_implementation"):
            config._attn_implementation = "eager"  # type: ignore[union-attr]
    try:
        with _quiet_exporter():
            program = torch.onnx.export(
                network,
                (torch.rand(3, *shape, generator=torch.Generator().manual_seed(0)),),
                input_names=[name],
                output_names=list(outputs),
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
    return program.model_proto


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Its notices concern its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
