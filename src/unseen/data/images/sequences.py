"""Where a data set's pictures come from: files, or objects in memory."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from unseen.data.dataset import Images
from unseen.data.images.decode import Unreadable, as_image, read_file

MISSING = (-1, -1)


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
