"""Arrays of one shape on disk, one per image, found by the image's digest.

Two files only ever grow: `values` holds the rows, and `index` each row's digest and checksum.
A row counts once its checksum matches, so a killed writer or a damaged disk costs only the rows
that it touched, and readers need no lock.
"""

import math
import mmap
import os
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unseen.support.cache import entry_lock

ABSENT = -1
_ENTRY = np.dtype([("digest", "S32"), ("checksum", "<u4")])
_CHECKED_AT_ONCE = 8 << 20


@dataclass(frozen=True)
class Found:
    positions: np.ndarray
    """Where each digest that was asked for lies, or `ABSENT`."""
    values: np.ndarray
    mapping: mmap.mmap | None = None

    def read(self, positions: np.ndarray) -> np.ndarray:
        rows = self.values[positions]
        if self.mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
            self.mapping.madvise(mmap.MADV_DONTNEED)  # or all that was ever read counts as ours
        return rows


class RowStore:
    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: type) -> None:
        self.folder = folder
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self.row_bytes = math.prod(shape) * self.dtype.itemsize
        self._index, self._values = folder / "index", folder / "values"
        self._latest: dict[bytes, int] = {}
        self._listed = 0

    def find(self, digests: np.ndarray) -> Found:
        positions = np.full(len(digests), ABSENT)
        try:
            entries, mapping = _mapped(self._index), _mapped(self._values)
        except (OSError, ValueError):  # absent, or empty
            return Found(positions, np.empty((0, *self.shape), self.dtype))
        count = min(len(entries) // _ENTRY.itemsize, len(mapping) // self.row_bytes)
        index = np.frombuffer(entries, _ENTRY, count)
        values = np.frombuffer(mapping, self.dtype, count * math.prod(self.shape))
        found = Found(positions, values.reshape(count, *self.shape), mapping)
        # A digest's last entry wins, because a damaged row is mended by adding it again.
        start = self._listed if self._listed <= count else 0  # or the store was begun afresh
        self._latest.update(zip(index["digest"][start:].tolist(), range(start, count), strict=True))
        self._listed = count
        positions[:] = [self._latest.get(digest, ABSENT) for digest in digests.tolist()]
        positions[positions >= count] = ABSENT
        listed = np.flatnonzero(positions != ABSENT)
        for piece in np.array_split(listed, 1 + len(listed) * self.row_bytes // _CHECKED_AT_ONCE):
            actual = _entries(digests[piece], found.read(positions[piece]))
            positions[piece[actual != index[positions[piece]]]] = ABSENT
        return found

    def add(self, digests: np.ndarray, rows: np.ndarray) -> None:
        if not len(rows):
            return
        rows = self.rounded(rows)
        self.folder.mkdir(exist_ok=True)
        with entry_lock(self._index):
            start = _size(self._index) // _ENTRY.itemsize
            _write_at(self._values, start * self.row_bytes, rows)
            _write_at(self._index, start * _ENTRY.itemsize, _entries(digests, rows))

    def rounded(self, rows: np.ndarray) -> np.ndarray:
        """As they would be stored. Half precision ends at 65,504."""
        largest = np.finfo(self.dtype).max if self.dtype == np.float16 else None
        return np.ascontiguousarray(rows.clip(-largest, largest) if largest else rows, self.dtype)

    def make_room(self, rows: int, cap: int) -> int:
        """How many of `rows` further rows fit, when all stores beside this one share `cap` bytes.

        Those that grew longest ago are removed as needed. Half of the free disk is left alone.
        """
        held = _size(self._values)
        free = shutil.disk_usage(self.folder.parent).free
        granted = min(rows, max(0, min(cap, (held + free) // 2) - held) // self.row_bytes)
        left = cap - held - granted * self.row_bytes
        with suppress(OSError):  # another process is making room too
            others = set(self.folder.parent.glob("*/values")) - {self._values}
            for other in sorted(others, key=os.path.getmtime, reverse=True):
                left -= _size(other)
                if granted and left < 0:
                    shutil.rmtree(other.parent)
        return granted


def _entries(digests: np.ndarray, rows: np.ndarray) -> np.ndarray:
    pairs = zip(digests.tolist(), rows, strict=True)
    return np.array([(d, zlib.crc32(row.data, zlib.crc32(d))) for d, row in pairs], _ENTRY)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _write_at(path: Path, offset: int, content: np.ndarray) -> None:
    path.touch()
    with path.open("rb+") as stream:
        stream.seek(offset)
        stream.write(content.tobytes())
