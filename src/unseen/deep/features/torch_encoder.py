"""Frozen backbones that have no ONNX graph, and the cached stages of a partly frozen one."""

import copy
import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.torch
import torch
from torch import Tensor, nn

from unseen.data.dataset import Dataset
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.layers import twin
from unseen.deep.backbones.load import Backbone, restore_backbone
from unseen.deep.features.on_device import batch_on, run_on
from unseen.deep.features.onnx_export import exported
from unseen.deep.gradient_heatmaps import StageGradients
from unseen.encoders.cache import CachedRows, fill
from unseen.encoders.files import share, verified, write_named
from unseen.encoders.frozen import FrozenEncoder
from unseen.support.cache import cache_folder
from unseen.support.files import fingerprint
from unseen.support.row_store import RowStore

FORMAT = 3
"""Raise this whenever the results of a frozen network change."""
STAGE_CAP_BYTES = 16 * 10**9
_explaining = threading.Lock()


class TorchEncoder(FrozenEncoder):
    def __init__(self, backbone: Backbone, device: torch.device, file: Path | None = None) -> None:
        """`file` is one that `save` wrote of these weights."""
        self.backbone, self.device, self._file = backbone, device, file
        self.key = fingerprint(FORMAT, backbone.key)
        self.image_size = backbone.architecture["image_size"]
        self.pretrained, self.parts = backbone.encoder.pretrained, backbone.parts
        self.batch = batch_on(device)

    @classmethod
    def restore(
        cls, folder: Path, description: dict[str, Any], device: torch.device
    ) -> "TorchEncoder":
        file = verified(folder, description["weights"]).absolute()
        state = safetensors.torch.load(file.read_bytes())
        with torch.random.fork_rng([]):
            return cls(restore_backbone(description["architecture"], state), device, file)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return run_on(self.device, self._network, pixels)

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        with _explaining:
            return self._gradients.evidence(pixels, lambda row: row @ row.new_tensor(slope))

    def onnx(self) -> onnx.ModelProto:
        network = _frozen(self.backbone, self.backbone.encoder, torch.device("cpu"))
        return exported(network, "images", (3, self.image_size, self.image_size), ["features"])

    def save(self, folder: Path) -> dict[str, Any]:
        if self._file is None or not self._file.exists():
            state = self.backbone.encoder.state_dict()
            content = safetensors.torch.save({k: v.contiguous().clone() for k, v in state.items()})
            cache = cache_folder("encoders")
            self._file = cache / write_named(cache, "safetensors", content)
        share(self._file, folder)
        architecture = self.backbone.architecture
        return {"kind": "torch", "architecture": architecture, "weights": self._file.name}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.backbone, self.device, self._file)

    @cached_property
    def _network(self) -> nn.Module:
        return _frozen(self.backbone, self.backbone.encoder, self.device)

    @cached_property
    def _gradients(self) -> StageGradients:
        encoder = twin(self.backbone.encoder).eval()
        channels = self.backbone.architecture["channels"]
        return StageGradients(encoder, encoder, self.image_size, channels)


def frozen_rows(
    data: Dataset,
    backbone: Backbone,
    *,
    device: torch.device,
    stage: str,
    only: np.ndarray | None = None,
) -> CachedRows:
    """Each image's output of `stage`. What is missing is computed now: for all rows, or `only`."""
    stages = _EarlyStages(backbone, device, stage)
    shape = stages.encode(np.zeros((1, 3, stages.image_size, stages.image_size), np.uint8)).shape
    folder = cache_folder("stages") / fingerprint(stages.key, stage)
    rows = CachedRows(data, stages, RowStore(folder, shape[1:], np.float16))
    fill(data, [rows], only, STAGE_CAP_BYTES)
    return rows


class _EarlyStages(TorchEncoder):
    def __init__(self, backbone: Backbone, device: torch.device, stage: str) -> None:
        super().__init__(backbone, device)
        self._network = _frozen(backbone, backbone.encoder.up_to(stage), device)


def _frozen(backbone: Backbone, network: nn.Module, device: torch.device) -> nn.Module:
    """A copy of some of the backbone's modules that takes colour images, in evaluation mode."""
    network = twin(network) if device.type == "cpu" else copy.deepcopy(network)
    grey = [_Grey()] if backbone.architecture["channels"] == 1 else []
    return nn.Sequential(*grey, network).eval().to(device)


class _Grey(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return to_grey(images)
