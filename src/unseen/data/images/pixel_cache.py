"""Decoded, resized images by row number, in memory that does not grow with the data set."""

import hashlib
import os
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from unseen.data.dataset import Dataset, Images
from unseen.data.images.decode import resize
from unseen.data.images.sequences import FileImages, map_images
from unseen.support.cache import cache_folder
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import log
from unseen.support.row_store import ABSENT, RowStore

FORMAT = 3
DEFAULT_CAP_GB = 20.0
MOST_BYTES_IN_MEMORY = 64 * 2**20
_FEW_FILES = 256


class PixelRows(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """A new uint8 array N×3×size×size. Safe to call from several threads."""
        ...


_served: WeakKeyDictionary[Dataset, dict[int, PixelRows]] = WeakKeyDictionary()


def pixel_rows(data: Dataset, size: int) -> PixelRows:
    """The images at one size. Each is decoded when it is first asked for, and then kept."""
    is_small = len(data) * 3 * size * size <= MOST_BYTES_IN_MEMORY
    if is_small and (len(data) <= _FEW_FILES or not isinstance(data.images, FileImages)):
        by_size = _served.setdefault(data, {})
        if size not in by_size:
            by_size[size] = _RowsInMemory(data.images, size)
        return by_size[size]
    return _RowsOnDisk(data.images, data.pixel_keys, size)


def _decode_into(pixels: np.ndarray, at: np.ndarray, images: Images, rows: np.ndarray) -> None:
    decoded = map_images(images, lambda row: resize(images[row], pixels.shape[-1]), rows.tolist())
    for position, picture in zip(at, decoded, strict=True):
        pixels[position] = picture


class _RowsInMemory:
    def __init__(self, images: Images, size: int) -> None:
        self._images = images
        self._pixels = np.zeros((len(images), 3, size, size), np.uint8)
        self._filled = np.zeros(len(images), bool)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        absent = np.unique(rows[~self._filled[rows]])
        if absent.size:
            _decode_into(self._pixels, absent, self._images, absent)
            self._filled[absent] = True
        return self._pixels[rows]


class _RowsOnDisk:
    """Rows are stored as they are first asked for. Those that do not fit are decoded each time."""

    def __init__(self, images: Images, keys: np.ndarray, size: int) -> None:
        self._images, self._keys = images, keys
        key = fingerprint(FORMAT, size, hashlib.sha256(keys.tobytes()).hexdigest())
        self._store = RowStore(cache_folder("pixels") / key, (3, size, size), np.uint8)
        self._cap = _cap_bytes()

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        found = self._store.find(self._keys[rows])
        present = found.positions != ABSENT
        pixels = np.empty((len(rows), *self._store.shape), np.uint8)
        pixels[present] = found.read(found.positions[present])
        absent = np.flatnonzero(~present)
        _decode_into(pixels, absent, self._images, rows[absent])
        if absent.size and self._cap:
            try:
                fitting = absent[: self._store.make_room(len(absent), self._cap)]
                self._store.add(self._keys[rows[fitting]], pixels[fitting])
            except OSError as error:
                self._cap = 0
                log.warning("Cannot cache images (%s), so each use decodes them again.", error)
        return pixels


def _cap_bytes() -> int:
    text = os.environ.get("UNSEEN_PIXEL_CACHE_GB") or str(DEFAULT_CAP_GB)
    try:
        return max(0, int(float(text) * 1e9))
    except (ValueError, OverflowError):
        raise UserError(f"UNSEEN_PIXEL_CACHE_GB is {text!r}. Set it to a number.") from None
