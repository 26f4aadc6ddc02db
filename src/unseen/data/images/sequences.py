"""Where a data set's pictures come from (files, or objects in memory), and reading many."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from PIL import Image

from unseen.data.images.decode import Unreadable, as_image, read_file

Result = TypeVar("Result")

MISSING = (-1, -1)
_MOST_THREADS = 8
_PENDING = 256


class Images(Protocol):
    """Pictures by position. Picklable, so that workers can be handed a data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Image.Image:
        """An upright 8-bit RGB picture at its own size."""
        ...


def file_stamp(path: str) -> tuple[int, int]:
    """A file's size and time of change, or `MISSING`."""
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every read; Path costs more than stat)
    except (OSError, ValueError):
        return MISSING
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class FileImages:
    paths: Sequence[str]
    stamps: np.ndarray
    accept_truncated: bool = False

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Image.Image:
        path = self.paths[index]
        image = read_file(path, self.accept_truncated)
        # Caches are keyed by the pixels seen at loading, and must never be filled with others.
        if file_stamp(path) != tuple(self.stamps[index]):
            raise Unreadable(path, "it changed after the data was loaded; run the command again")
        return image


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

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Image.Image:
        return self.images[int(self.rows[index])]


def chosen(images: Images, rows: np.ndarray) -> Images:
    if isinstance(images, FileImages):
        paths = tuple(images.paths[row] for row in rows.tolist())
        return FileImages(paths, images.stamps[rows], images.accept_truncated)
    return images if np.array_equal(rows, range(len(images))) else ChosenImages(images, rows)


def map_images(
    images: Images, work: Callable[[int], Result], rows: Sequence[int]
) -> Iterator[Result]:
    """Files are decoded on several cores. A user's own data set need not be safe to share."""
    return map_rows(work, rows) if isinstance(images, FileImages) else map(work, rows)


def map_rows(work: Callable[[int], Result], rows: Sequence[int]) -> Iterator[Result]:
    """`work(row)` for each row in order, with a bounded number of results waiting."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS, len(rows) // 4)
    if threads < 2:
        yield from map(work, rows)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(rows), _PENDING):
            yield from pool.map(work, rows[start : start + _PENDING])
