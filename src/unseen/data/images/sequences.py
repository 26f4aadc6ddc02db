"""Where a data set's pictures come from (files, or objects in memory), and reading many."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
from PIL import Image

from unseen.data.images.decode import Unreadable, as_image, read_file
from unseen.data.images.intensity import IntensityRule
from unseen.support.threads import machine_cores, read_ahead

Result = TypeVar("Result")

MISSING = (-1, -1, -1, -1)
_FEW_ROWS = 8


class Images(Protocol):
    """Pictures by position. Picklable, so that workers can be handed a data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Image.Image:
        """An upright 8-bit RGB picture at its own size."""
        ...


def file_stamp(path: str) -> tuple[int, int, int, int]:
    """A file's size, times of modification and of change, and inode; or `MISSING`.

    Archives and copying tools set the first time, so different files often share it.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every read; Path costs more than stat)
    except (OSError, ValueError):
        return MISSING
    return status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns, status.st_ino % 2**63


def file_checksum(path: str) -> bytes:
    """Empty for a file that cannot be read."""
    with suppress(OSError), Path(path).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16].encode()
    return b""


@dataclass(frozen=True, eq=False)
class FileImages:
    paths: Sequence[str]
    stamps: np.ndarray
    checksums: np.ndarray
    accept_truncated: bool = False
    rule: IntensityRule | None = None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Image.Image:
        path = self.paths[index]
        image = read_file(path, self.accept_truncated)
        # Caches are keyed by the pixels seen at loading, and must never be filled with others.
        is_touched = file_stamp(path) != tuple(self.stamps[index])
        if is_touched and file_checksum(path) != self.checksums[index]:
            raise Unreadable(path, "it changed after the data was loaded; run the command again")
        return self.rule.apply(image) if self.rule else image


@dataclass(frozen=True, eq=False)
class MemoryImages:
    """Anything indexable whose items, or whose items' `key`, `as_image` accepts."""

    items: Any
    key: int | str | None = None

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Image.Image:
        try:
            item = self.items[int(index)]
        except OSError as error:  # from a data set that opens its own files
            raise Unreadable(f"image {index}", str(error)) from error
        return as_image(item if self.key is None else item[self.key])


@dataclass(frozen=True, eq=False)
class ChosenImages:
    images: Images
    rows: np.ndarray
    rule: IntensityRule | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Image.Image:
        image = self.images[int(self.rows[index])]
        return self.rule.apply(image) if self.rule else image


def chosen(images: Images, rows: np.ndarray) -> Images:
    if isinstance(images, FileImages):
        paths = tuple(images.paths[row] for row in rows.tolist())
        return replace(
            images, paths=paths, stamps=images.stamps[rows], checksums=images.checksums[rows]
        )
    if isinstance(images, ChosenImages):
        return replace(images, rows=images.rows[rows])
    return images if np.array_equal(rows, range(len(images))) else ChosenImages(images, rows)


def joined(first: Images, second: Images) -> Images:
    """Two parts that were `chosen` from the same images, one after the other."""
    if isinstance(first, FileImages) and isinstance(second, FileImages):
        return replace(
            first,
            paths=(*first.paths, *second.paths),
            stamps=np.concatenate([first.stamps, second.stamps]),
            checksums=np.concatenate([first.checksums, second.checksums]),
        )
    assert isinstance(first, ChosenImages) and isinstance(second, ChosenImages)
    return replace(first, rows=np.concatenate([first.rows, second.rows]))


def with_rule(images: Images, rule: IntensityRule) -> Images:
    if isinstance(images, FileImages | ChosenImages):
        return replace(images, rule=rule)
    return ChosenImages(images, np.arange(len(images)), rule)


def map_images(
    images: Images, work: Callable[[int], Result], rows: Sequence[int]
) -> Iterator[Result]:
    """Files are decoded on several cores. A user's own data set need not be safe to share."""
    return map_rows(work, rows) if isinstance(images, FileImages) else map(work, rows)


def map_rows(work: Callable[[int], Result], rows: Sequence[int]) -> Iterator[Result]:
    """`work(row)` for each row in order, with a bounded number of results waiting."""
    return read_ahead(work, rows, 1 if len(rows) < _FEW_ROWS else machine_cores())
