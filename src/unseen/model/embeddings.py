"""The features that a model sees in images."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unseen.data.readers.listing import Listing
from unseen.model.model import Model, reader_of
from unseen.model.readout import refuse_unreadable
from unseen.support.outputs import output_file

FORMAT = 1


@dataclass(frozen=True)
class Embeddings:
    paths: np.ndarray
    features: np.ndarray
    """A float32 row for each of `paths`."""
    unreadable: list[str]
    """Why each image that was skipped has no row."""

    def save(self, out: str | os.PathLike[str]) -> None:
        with output_file(Path(out)) as scratch, scratch.open("wb") as file:
            np.savez(file, paths=self.paths, features=self.features, format=FORMAT)


def embeddings_of(model: Model, images: Listing, skip_bad: bool = False) -> Embeddings:
    found = model.read(reader_of(images), len(images.paths))
    refuse_unreadable(found.unreadable, skip_bad and len(found.unreadable) < len(images.paths))
    skipped = sorted(found.unreadable)
    paths, features = np.array(images.paths, str), model.embedding(found)
    if skipped:
        paths, features = np.delete(paths, skipped), np.delete(features, skipped, axis=0)
    return Embeddings(paths, features, [str(found.unreadable[row]) for row in skipped])
