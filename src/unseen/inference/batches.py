"""Running a saved model over many images, decoding only a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unseen.data.images.decode import Unreadable, resize
from unseen.data.images.sequences import map_rows
from unseen.inference.model import Model

T = TypeVar("T")


@dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    unreadable: dict[int, Unreadable]
    """By position. These rows of the arrays mean nothing."""


def infer(
    model: Model,
    read: Callable[[T], Image.Image],
    items: Sequence[T],
    advance: Callable[[int], None],
) -> Predictions:
    """Predict the image `read(item)` of each item."""
    count = len(items)
    found = Predictions(
        np.zeros((count, len(model.classes)), np.float32), np.zeros(count, bool), {}
    )
    for rows, pixels in decoded_batches(model, read, items, found.unreadable, advance):
        images = pixels.to(model.device) / 255
        found.probabilities[rows], found.unfamiliar[rows] = model.assess(images)
    return found


def decoded_batches(
    model: Model,
    read: Callable[[T], Image.Image],
    items: Sequence[T],
    unreadable: dict[int, Unreadable],
    advance: Callable[[int], None],
) -> Iterator[tuple[list[int], Tensor]]:
    """Positions in `items`, and their pixels as bytes. The others go in `unreadable`."""

    def pixels_of(position: int) -> np.ndarray | None:
        try:
            return resize(read(items[position]), model.image_size)
        except Unreadable as error:
            unreadable[position] = Unreadable(error.name, error.reason)  # frees its frames
            return None

    for batch in model.batches(len(items)):
        decoded = zip(batch, map_rows(pixels_of, batch), strict=True)
        if readable := {position: pixels for position, pixels in decoded if pixels is not None}:
            yield list(readable), torch.from_numpy(np.stack(list(readable.values())))
        advance(len(batch))
