"""What a frozen backbone makes of each image, computed once and shared through the cache."""

import hashlib
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from unseen.data.images.decode import Unreadable, resize
from unseen.data.images.sequences import map_rows
from unseen.encoders.frozen import FrozenEncoder
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore

if TYPE_CHECKING:
    from unseen.data.dataset import Dataset

Encode = Callable[[np.ndarray], np.ndarray]
_SECONDS_BETWEEN_WRITES = 2.0
_MOST_UNWRITTEN_BYTES = 32 << 20


class CachedRows:
    """`rows[numbers]` gives those images' float32 outputs, from the cache where it has them."""

    def __init__(
        self, data: "Dataset", image_size: int, store: RowStore, encode: Encode, batch: int
    ) -> None:
        self._data, self._image_size, self._store = data, image_size, store
        self._encode, self._batch = encode, batch
        self._found = store.find(data.pixel_keys)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        positions = self._found.positions[rows]
        absent = positions == ABSENT
        if not absent.any():
            return self._found.read(positions).astype(np.float32, copy=False)
        outputs = np.empty((len(rows), *self._store.shape), np.float32)
        outputs[~absent] = self._found.read(positions[~absent])
        outputs[absent] = np.concatenate(list(self._compute(rows[absent])))
        return outputs

    def missing(self, only: np.ndarray | None = None) -> np.ndarray:
        """A row for each distinct image that the cache lacks."""
        absent = np.flatnonzero(self._found.positions == ABSENT)
        absent = absent if only is None else np.intersect1d(absent, only)
        return np.sort(absent[np.unique(self._data.pixel_keys[absent], return_index=True)[1]])

    def fill(self, cap: int | None = None, only: np.ndarray | None = None) -> None:
        """Compute and store what is missing, or as much of it as fits under `cap` bytes."""
        if not len(self.missing(only)):
            return
        store, digests = self._store, self._data.pixel_keys
        job = fingerprint(store.folder.name, hashlib.sha256(digests.tobytes()).hexdigest())
        try:
            # Workers on the same data wait here, and then find the work done.
            with entry_lock(store.folder.with_name(job)):
                self._found = store.find(digests)
                rows = self.missing(only)
                self._add(rows if cap is None else rows[: store.make_room(len(rows), cap)])
        except OSError as error:
            raise UserError(
                f"Cannot write features to {store.folder}: {error.strerror}. Free some space or "
                "set UNSEEN_CACHE to another folder, and run the command again to continue."
            ) from error
        self._found = store.find(digests)

    def _add(self, rows: np.ndarray) -> None:
        if not len(rows):
            return
        outputs = self._compute(rows)
        unwritten: list[np.ndarray] = []
        done = written = 0
        written_at = time.monotonic()
        with closing(outputs), progress("Computing features", len(rows)) as advance:
            for batch in outputs:
                unwritten.append(batch)
                done, now = done + len(batch), time.monotonic()
                full = (done - written) * self._store.row_bytes >= _MOST_UNWRITTEN_BYTES
                if full or done == len(rows) or now - written_at >= _SECONDS_BETWEEN_WRITES:
                    digests = self._data.pixel_keys[rows[written:done]]
                    self._store.add(digests, np.concatenate(unwritten))
                    advance(done - written)
                    unwritten, written, written_at = [], done, now

    def _compute(self, rows: np.ndarray) -> Generator[np.ndarray, None, None]:
        """Outputs rounded as the cache would hold them, so that its state changes no result."""
        images, side, dtype = self._data.images, self._image_size, self._store.dtype
        largest = np.finfo(dtype).max

        def encode(pixels: np.ndarray) -> np.ndarray:
            return self._encode(pixels).clip(-largest, largest).astype(dtype)

        yield from encoded(encode, lambda row: resize(images[row], side), rows, self._batch)


@dataclass(frozen=True)
class CachedFeatures:
    """`features[rows]` gives those images' float32 features."""

    members: list[CachedRows]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return np.hstack([member[rows] for member in self.members])


def cached_features(
    data: "Dataset", encoder: FrozenEncoder, only: np.ndarray | None = None
) -> CachedFeatures:
    """What the cache lacks is computed now: for all rows, or `only` these."""
    members = [
        CachedRows(data, member.image_size, store_of(member), member.encode, member.batch)
        for member in encoder.members
    ]
    for rows in members:
        rows.fill(only=only)
    return CachedFeatures(members)


def uncached(keys: np.ndarray, encoder: FrozenEncoder) -> int:
    """How many distinct images among these pixel keys the cache lacks some features of."""
    distinct = np.unique(keys)
    absent = [store_of(member).find(distinct).positions == ABSENT for member in encoder.members]
    return int(np.any(absent, axis=0).sum())


def stream_features(
    encoder: FrozenEncoder,
    read: Callable[[int], tuple[str | bytes, Image.Image]],
    count: int,
    cache: bool = True,
) -> Iterator[np.ndarray | Unreadable]:
    """Each position's features in order, or why its image cannot be read.

    `read(position)` gives a pixel key and a picture, and is called from several threads. Without
    `cache`, or where it cannot be written, nothing is stored.
    """
    members = [_Remembering(member, cache) for member in encoder.members]

    def features_from(start: int) -> list[np.ndarray | Unreadable]:
        positions = range(start, min(start + encoder.batch, count))
        found: dict[int, np.ndarray | Unreadable] = {}
        keys, pixels = {}, []
        for position in positions:
            try:
                keys[position], picture = read(position)
                pixels.append(resize(picture, encoder.image_size))
            except Unreadable as error:
                found[position] = Unreadable(error.name, error.reason)  # frees its frames
        if pixels:
            batch = np.array(list(keys.values()), "S32"), np.stack(pixels)
            rows = np.hstack([member.features(*batch) for member in members])
            found.update(zip(keys, rows, strict=True))
        return [found[position] for position in positions]

    for batch in map_rows(features_from, range(0, count, encoder.batch)):
        yield from batch


def encoded(
    encode: Encode, read: Callable[[int], np.ndarray], rows: np.ndarray, batch: int
) -> Iterator[np.ndarray]:
    """The outputs for `rows` in order, a batch at a time. Each core takes batches of its own."""

    def outputs_from(start: int) -> np.ndarray:
        return encode(np.stack([read(row) for row in rows[start : start + batch].tolist()]))

    return map_rows(outputs_from, range(0, len(rows), batch))


def threads() -> int:
    return os.cpu_count() or 1


class _Remembering:
    """One backbone, which looks in the cache first and adds to it if it can."""

    def __init__(self, encoder: FrozenEncoder, cache: bool) -> None:
        self._encoder, self._lock = encoder, Lock()
        self._store = None
        with suppress(UserError):  # a model must predict even where nothing can be written
            self._store = store_of(encoder) if cache else None

    def features(self, keys: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        if self._store is None:
            return self._encoder.encode(pixels)
        with self._lock:
            found = self._store.find(keys)
        absent = found.positions == ABSENT
        features = np.empty((len(keys), self._encoder.width), np.float32)
        features[~absent] = found.read(found.positions[~absent])
        if absent.any():
            features[absent] = self._encoder.encode(pixels[absent])
            with self._lock, suppress(OSError):
                self._store.add(keys[absent], features[absent])
        return features


def store_of(member: FrozenEncoder) -> RowStore:
    return RowStore(cache_folder("features") / member.cache_key, (member.width,), np.float32)
