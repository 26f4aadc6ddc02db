"""The features that a model sees in images."""

import os
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from unseen.data.images.decode import Unreadable
from unseen.data.readers.listing import Listing
from unseen.model.batches import decoded_batches, refuse_unreadable
from unseen.model.model import Model
from unseen.support.errors import UserError
from unseen.support.files import atomic
from unseen.support.progress import progress

FORMAT = 1
_ARRAYS = {"paths.npy", "features.npy", "format.npy"}


@dataclass(frozen=True)
class Embeddings:
    paths: np.ndarray
    features: np.ndarray
    """A float32 row for each of `paths`: what `unfamiliar` is judged on."""
    unreadable: list[str]
    """Why each image that was skipped has no row."""

    def save(self, out: str | os.PathLike[str]) -> None:
        require_replaceable(Path(out))
        with atomic(Path(out)) as scratch, scratch.open("wb") as file:
            np.savez(file, paths=self.paths, features=self.features, format=FORMAT)


@torch.no_grad()
def embeddings_of(model: Model, images: Listing, skip_bad: bool = False) -> Embeddings:
    count, features = len(images.paths), np.zeros((0, 0), np.float32)
    unreadable, in_threads = dict[int, Unreadable](), images.images is None
    with progress("Computing features", count) as advance:
        batches = decoded_batches(model, images.read, range(count), unreadable, advance, in_threads)
        for rows, pixels in batches:
            if unreadable and not skip_bad:
                break
            found = model.read_out(pixels.to(model.device) / 255)[0].float().cpu().numpy()
            if not features.size:
                features = np.zeros((count, found.shape[1]), np.float32)
            features[rows] = found
    refuse_unreadable(unreadable, skip_bad)
    paths, skipped = np.array(images.paths, str), sorted(unreadable)
    if skipped and not features.size:
        raise unreadable[skipped[0]]
    if skipped:
        paths, features = np.delete(paths, skipped), np.delete(features, skipped, axis=0)
    return Embeddings(paths, features, [str(unreadable[row]) for row in skipped])


def require_replaceable(out: Path) -> None:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(out) as earlier:
        if set(earlier.namelist()) == _ARRAYS:
            return
    if out.exists():
        raise UserError(
            f"{out} exists, and holds no features of unseen's. Give --out another name, such as "
            "features.npz."
        )
