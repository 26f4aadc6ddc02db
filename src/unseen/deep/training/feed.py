"""From rows of a data set to the network's inputs on the device."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from unseen.data.dataset import Dataset
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.splits import Split
from unseen.deep.augment import augment, augment_each, draw_augmentation
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.core import Task
from unseen.deep.training.device import image_layout
from unseen.support import plugins
from unseen.support.seeds import derive_seed

_RESIDENT_BYTES = {"cuda": 2 << 30}
_RESIDENT_BYTES_ELSEWHERE = 96 << 20
_VALUES_AT_ONCE = {"cuda": 256 * 3 * 224 * 224}
_VALUES_AT_ONCE_ELSEWHERE = 16 * 3 * 224 * 224


class Rows(Protocol):
    def __getitem__(self, rows: np.ndarray) -> np.ndarray: ...


InputsOf = Callable[[Dataset, np.ndarray], Rows]
"""Each image as the network takes it, before augmentation. It fills the caches for these rows."""


def upload(values: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work queued there."""
    tensor = torch.as_tensor(values)
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class TensorRows:
    """Stored rows as tensors. Those in `resident` stay on the device, if they are few enough."""

    def __init__(self, rows: Rows, grey: bool, device: torch.device, resident: np.ndarray) -> None:
        self._rows, self._grey, self._device = rows, grey, device
        one = self._read(resident[:1])
        self.row_values = one.numel()
        self._resident = np.sort(resident)
        self._kept: Tensor | None = None
        room = _RESIDENT_BYTES.get(device.type, _RESIDENT_BYTES_ELSEWHERE)
        if one.nbytes * len(resident) <= room:
            self._kept = one.new_empty(len(resident), *one.shape[1:], device=device)
            for start in range(0, len(resident), 256):
                self._kept[start : start + 256] = self._read(self._resident[start : start + 256])

    @property
    def streams(self) -> bool:
        return self._kept is None

    def fetch(self, rows: np.ndarray) -> Tensor:
        if self._kept is not None:
            slots = self._resident.searchsorted(rows).clip(max=len(self._resident) - 1)
            if np.array_equal(self._resident[slots], rows):
                return self._kept.index_select(0, upload(slots, self._device))
        return upload(self._read(rows), self._device)

    def _read(self, rows: np.ndarray) -> Tensor:
        values = torch.from_numpy(np.require(self._rows[rows], requirements="W"))
        return to_grey(values.float()).round().byte() if self._grey else values


class Feed:
    def __init__(
        self, data: Dataset, task: Task, inputs_of: InputsOf, device: torch.device, split: Split
    ) -> None:
        self._task, self._inputs_of, sources = task, inputs_of, split.sources
        self._sizes, self._settings, self.device = data.sizes, task.settings, device
        settings = task.settings
        self._pixels = task.inputs == "pixels"
        grey = self._pixels and settings.channels == 1
        self._plain = self._to_crop = TensorRows(inputs_of(data, split.rows), grey, device, sources)
        if settings.crop_size and settings.augment != "none":
            self._to_crop = TensorRows(pixel_rows(data, settings.crop_size), grey, device, sources)

    @property
    def streams(self) -> bool:
        """Whether training rows are read from disk, and so are worth reading ahead."""
        return self._to_crop.streams

    def plain(self, rows: np.ndarray) -> Tensor:
        values = self._plain.fetch(rows)
        return self._laid_out(values / 255 if self._pixels else values)

    def plain_of(self, other: Dataset) -> Tensor:
        """`plain` for all of another data set's images."""
        every = np.arange(len(other))
        whole = Split(every, every[:0], every[:0])
        return Feed(other, self._task, self._inputs_of, self.device, whole).plain(every)

    def read(self, rows: np.ndarray) -> Tensor:
        """The slow half of `augmented`, which another thread may do ahead."""
        return self._to_crop.fetch(rows)

    def augmented(
        self, rows: np.ndarray, seed: int, part: slice = slice(None), read: Tensor | None = None
    ) -> Tensor:
        """Training inputs for `rows[part]`. An image's draw does not depend on `part`."""
        values = self.read(rows[part]) if read is None else read
        kind = self._settings.augment
        if kind == "none":
            return self._laid_out(values / 255 if self._pixels else values)
        if kind in plugins.augmentations:
            seeds = [derive_seed(seed, position) for position in range(len(rows))[part]]
            return self._laid_out(augment_each(kind, values, seeds, self._settings.image_size))
        draws = upload(draw_augmentation(kind, self._sizes[rows], seed)[part], self.device)
        return self._laid_out(augment(kind, values, draws, self._settings.image_size))

    def chunks(self, rows: np.ndarray, most: int = 512) -> Iterator[np.ndarray]:
        """`rows` in pieces that are a sensible size for one forward pass."""
        room = _VALUES_AT_ONCE.get(self.device.type, _VALUES_AT_ONCE_ELSEWHERE)
        size = min(most, max(1, room // self._plain.row_values))
        yield from np.array_split(rows, -(-len(rows) // size)) if len(rows) else ()

    def _laid_out(self, inputs: Tensor) -> Tensor:
        layout = image_layout(self.device)
        return inputs.contiguous(memory_format=layout) if inputs.ndim == 4 else inputs
