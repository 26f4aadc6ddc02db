"""Decoded, resized images by row number, in memory that does not grow with the data set."""

import hashlib
import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from unseen.data.dataset import Dataset, Images
from unseen.data.images.decode import DECODER, resize
from unseen.data.images.sequences import FileImages
from unseen.data.images.threads import map_rows
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import log

FORMAT = 1
DEFAULT_CAP_GB = 20.0
MOST_BYTES_IN_MEMORY = 64 * 2**20
_FEW_FILES = 256
_SEAL_BYTES = 4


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
    return _RowsOnDisk(data.images, data.digests, size)


def _decode_into(pixels: np.ndarray, at: np.ndarray, images: Images, rows: np.ndarray) -> None:
    mapper = map_rows if isinstance(images, FileImages) else map
    size = pixels.shape[-1]
    decoded = mapper(lambda row: resize(images[row], size), rows.tolist())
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
    """One file of fixed-size records, each a checksum and an image, filled as rows are asked for.

    A record that is absent, half written or damaged fails its checksum and is decoded again.
    All processes write the same bytes to the same place, so they need no lock. The file is read
    and not mapped: a mapping counts as the process's memory, and crashes it if the disk fills.
    """

    def __init__(self, images: Images, digests: np.ndarray, size: int) -> None:
        self._images = images
        self._digests = digests
        self._size = size
        self._record_bytes = _SEAL_BYTES + 3 * size * size
        key = fingerprint(FORMAT, DECODER, size, hashlib.sha256(digests.tobytes()).hexdigest())
        self._path = cache_folder("pixels") / f"{key}.rows"
        reserved = _reserve(self._path, len(images) * self._record_bytes)
        self._capacity = reserved // self._record_bytes
        self._writable = True

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        pixels = np.empty((len(rows), 3, self._size, self._size), np.uint8)
        absent = np.flatnonzero(~self._read(rows, pixels))
        if absent.size:
            _decode_into(pixels, absent, self._images, rows[absent])
            self._write(rows, pixels, absent[rows[absent] < self._capacity])
        return pixels

    def _seal(self, row: int, picture: np.ndarray) -> bytes:
        checksum = zlib.crc32(picture.data, zlib.crc32(self._digests[row]))
        return (checksum or 1).to_bytes(_SEAL_BYTES, "little")  # Unwritten records hold zeros.

    def _read(self, rows: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        found = np.zeros(len(rows), bool)
        with suppress(OSError), self._path.open("rb", buffering=0) as stored:
            for position in np.flatnonzero(rows < self._capacity):
                row, picture = int(rows[position]), pixels[position]
                stored.seek(row * self._record_bytes)
                seal = stored.read(_SEAL_BYTES)
                complete = stored.readinto(picture.data) == picture.nbytes
                found[position] = complete and seal == self._seal(row, picture)
        return found

    def _write(self, rows: np.ndarray, pixels: np.ndarray, positions: np.ndarray) -> None:
        if not (self._writable and positions.size):
            return
        try:
            with self._path.open("rb+") as stored:
                for position in positions:
                    row, picture = int(rows[position]), pixels[position]
                    stored.seek(row * self._record_bytes)
                    stored.write(self._seal(row, picture) + picture.tobytes())
        except OSError as error:
            self._writable = False
            _warn_of_streaming(self._path, error)


def _reserve(entry: Path, wanted: int) -> int:
    """Make `entry` as long as the cap and the disk allow, removing the longest unused entries."""
    cap = _cap_bytes()
    try:
        with entry_lock(entry.with_name("reserve")):
            entry.touch()
            held = entry.stat().st_size
            granted = min(wanted, cap, held + shutil.disk_usage(entry.parent).free // 2)
            others = [path for path in entry.parent.glob("*.rows") if path != entry]
            room = cap - granted
            for other in sorted(others, key=lambda path: path.stat().st_mtime, reverse=True):
                room -= other.stat().st_size
                if room < 0:
                    other.unlink()
            os.truncate(entry, granted)
    except OSError as error:
        _warn_of_streaming(entry, error)
        return 0
    return granted


def _warn_of_streaming(entry: Path, error: OSError) -> None:
    log.warning(
        "Cannot write to %s (%s), so images are decoded each time they are used, which is slower.",
        entry.parent,
        error.strerror,
    )


def _cap_bytes() -> int:
    text = os.environ.get("UNSEEN_PIXEL_CACHE_GB") or str(DEFAULT_CAP_GB)
    try:
        return max(0, int(float(text) * 1e9))
    except (ValueError, OverflowError):
        raise UserError(f"UNSEEN_PIXEL_CACHE_GB is {text!r}. Set it to a number.") from None
