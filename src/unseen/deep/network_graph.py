"""A trained network as an ONNX graph."""

import copy
from typing import Any

from unseen.deep.features.onnx_export import exported
from unseen.deep.trained_network import TrainedNetwork
from unseen.support.errors import UserError

_MOST_BYTES = 2 << 30


def network_graph(trained: TrainedNetwork) -> Any:
    """From "inputs" to "raw_logits", and from pixels also to "features"."""
    if sum(tensor.nbytes for tensor in trained.state_dict().values()) >= _MOST_BYTES:
        raise UserError("One ONNX file holds at most 2 GB of weights. Train a smaller backbone.")
    plain = trained if trained.device.type == "cpu" else copy.deepcopy(trained).cpu()
    side, takes_features = trained.task.settings.image_size, trained.task.inputs == "features"
    shape = [trained.description["architecture"]["width"]] if takes_features else [3, side, side]
    if takes_features:
        return exported(plain.network, "inputs", shape, ["raw_logits"])
    return exported(plain, "inputs", shape, ["features", "raw_logits"])
