"""Running a saved model over many images, decoding only a batch at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unseen.data.images.decode import Unreadable, resize
from unseen.data.images.sequences import map_rows
from unseen.data.readers.listing import Listing
from unseen.support.progress import log, progress

if TYPE_CHECKING:
    from unseen.model.model import Model

T = TypeVar("T")


@dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray
    unfamiliar: np.ndarray
    unreadable: dict[int, Unreadable]
    """By position. These rows of the arrays mean nothing."""


def infer(
    model: "Model",
    read: Callable[[T], Image.Image],
    items: Sequence[T],
    advance: Callable[[int], None] = lambda count: None,
    in_threads: bool = True,
) -> Predictions:
    """Predict the image `read(item)` of each item."""
    count = len(items)
    found = Predictions(
        np.zeros((count, len(model.classes)), np.float32), np.zeros(count, bool), {}
    )
    for rows, pixels in decoded_batches(model, read, items, found.unreadable, advance, in_threads):
        images = pixels.to(model.device) / 255
        found.probabilities[rows], found.unfamiliar[rows] = model.assess(images)
    return found


def infer_listed(model: "Model", images: Listing) -> Predictions:
    """Only files are decoded on several cores: a user's own objects need not be safe to share."""
    with progress("Predicting", count := len(images.paths)) as advance:
        return infer(model, images.read, range(count), advance, images.images is None)


def refuse_unreadable(errors: Mapping[int, Unreadable], skip_bad: bool = False) -> None:
    for _, error in sorted(errors.items()):
        if not skip_bad:
            raise error
        log.warning("%s", error)


def decoded_batches(
    model: "Model",
    read: Callable[[T], Image.Image],
    items: Sequence[T],
    unreadable: dict[int, Unreadable],
    advance: Callable[[int], None] = lambda count: None,
    in_threads: bool = True,
) -> Iterator[tuple[list[int], Tensor]]:
    """Positions in `items`, and their pixels as bytes. The others go in `unreadable`."""

    def pixels_of(position: int) -> np.ndarray | None:
        try:
            return resize(read(items[position]), model.image_size)
        except Unreadable as error:
            unreadable[position] = Unreadable(error.name, error.reason)  # frees its frames
            return None

    for batch in model.batches(len(items)):
        each = map_rows(pixels_of, batch) if in_threads else map(pixels_of, batch)
        decoded = zip(batch, each, strict=True)
        if readable := {position: pixels for position, pixels in decoded if pixels is not None}:
            yield list(readable), torch.from_numpy(np.stack(list(readable.values())))
        advance(len(batch))
