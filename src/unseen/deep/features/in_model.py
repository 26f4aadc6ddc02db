"""A frozen backbone within a model: the same pass as the one that its head was fitted on."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unseen.deep.backbones.layers import SideBySide
from unseen.deep.backbones.load import Backbone
from unseen.deep.features.fast_pass import FAST, fast_engine, fast_graph
from unseen.support.errors import UserError

_DOMAIN, _PLACEHOLDER = "unseen", "FastPass"
"""The operator that stands for a fast pass while PyTorch exports a model."""


class FastFeatures(nn.Module):
    """The fast pass of one backbone, for images in 0-1, on the CPU wherever they are.

    It has no gradient, so images that ask for one get that of `encoder`, the float32 network.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone, self.encoder, self.key = backbone, backbone.encoder, backbone.key

    def forward(self, images: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                f"{_DOMAIN}::{_PLACEHOLDER}",
                (images,),
                {"key": self.key},
                dtype=torch.float32,
                shape=(images.shape[0], self.encoder.width),
                version=1,
            )
        if not self._serves(images):
            return self.encoder(images)
        pixels = (images.detach().float().cpu() * 255).round().numpy()
        rows = fast_engine(self.backbone).stream(pixels.__getitem__, np.arange(len(pixels)))
        features = torch.from_numpy(np.concatenate(list(rows))).to(images)
        if images.requires_grad and torch.is_grad_enabled():
            exact = self.encoder(images)
            return features + (exact - exact.detach())
        return features

    def _serves(self, images: Tensor) -> bool:
        """Not a caller who traces the model, converts its weights, or gives another size."""
        side = self.backbone.architecture["image_size"]
        return (
            not torch.jit.is_tracing()
            and next(self.encoder.parameters()).dtype == torch.float32
            and images.shape[1:] == (3, side, side)
            and len(images) > 0
        )


def as_fitted(backbone: Backbone) -> nn.Module:
    """What turns images into the features that this backbone gave in training."""
    if any(member.fast not in (None, FAST) for member in backbone.members):
        raise UserError("This model's feature pass is that of a later release. Upgrade unseen.")
    members = [FastFeatures(each) if each.fast else each.encoder for each in backbone.members]
    return SideBySide(members) if backbone.joined else members[0]


def fast_parts(model: nn.Module) -> list[FastFeatures]:
    return [module for module in model.modules() if isinstance(module, FastFeatures)]


def put_in_fast_passes(exported: Any, model: nn.Module) -> None:
    """Replace the placeholders in the model's ONNX form with loops over the batch's images."""
    import onnx

    backbones = {part.key: part.backbone for part in fast_parts(model)}
    for node in exported.graph.node:
        if node.op_type == _PLACEHOLDER:
            backbone = backbones[node.attribute[0].s.decode()]
            (loop,) = onnx.load_from_string(fast_graph(backbone)).graph.node
            loop.input[:], loop.output[:] = node.input, node.output
            node.CopyFrom(loop)
    for imported in [each for each in exported.opset_import if each.domain == _DOMAIN]:
        exported.opset_import.remove(imported)
