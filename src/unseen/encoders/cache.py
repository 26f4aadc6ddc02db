"""What a frozen backbone makes of each image, computed once and shared through the cache."""

import hashlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from itertools import compress
from threading import Lock
from typing import TYPE_CHECKING, Protocol

import numpy as np
from PIL import Image

from unseen.data.images.decode import Unreadable
from unseen.data.images.sequences import FileImages, Images
from unseen.encoders.frozen import FrozenEncoder, Inputs
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore
from unseen.support.threads import read_ahead

if TYPE_CHECKING:
    from unseen.data.dataset import Dataset

Encoded = tuple[np.ndarray, np.ndarray]
"""Some rows of a data set, and their outputs."""
_SECONDS_BETWEEN_WRITES = 2.0
_MOST_UNWRITTEN_BYTES = 32 << 20


class Source(Protocol):
    """As much of a `FrozenEncoder` as computing its rows takes."""

    input: str
    batch: int

    def pixels_of(self, picture: Image.Image) -> np.ndarray: ...

    def features(self, inputs: Sequence[Inputs]) -> np.ndarray: ...


class CachedRows:
    """`rows[numbers]` gives those images' float32 outputs, from the cache where it has them."""

    def __init__(self, data: "Dataset", source: Source, store: RowStore) -> None:
        self._data, self.source, self.store = data, source, store
        self.refresh()

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        rows = np.asarray(rows, np.int64)
        positions = self._found.positions[rows]
        absent = positions == ABSENT
        if not absent.any():
            return self._found.read(positions).astype(np.float32, copy=False)
        outputs = np.empty((len(rows), *self.store.shape), np.float32)
        outputs[~absent] = self._found.read(positions[~absent])
        lacking, order = np.unique(rows[absent], return_inverse=True)
        computed = [found for ((_, found),) in encoded(self._data.images, [self.source], [lacking])]
        # Rounded as the cache would hold them, so that its state changes no result.
        outputs[absent] = self.store.rounded(np.concatenate(computed))[order]
        return outputs

    def refresh(self) -> None:
        self._found = self.store.find(self._data.pixel_keys)

    def missing(self, only: np.ndarray | None = None) -> np.ndarray:
        """A row for each distinct image that the cache lacks."""
        absent = np.flatnonzero(self._found.positions == ABSENT)
        absent = absent if only is None else np.intersect1d(absent, only)
        return np.sort(absent[np.unique(self._data.pixel_keys[absent], return_index=True)[1]])


def fill(
    data: "Dataset", members: Sequence[CachedRows], only: np.ndarray | None, cap: int | None = None
) -> None:
    """Compute and store what is missing, or as much of it as fits under `cap` bytes."""
    if not any(len(member.missing(only)) for member in members):
        return
    folders = [member.store.folder for member in members]
    job = fingerprint(
        [f.name for f in folders], hashlib.sha256(data.pixel_keys.tobytes()).hexdigest()
    )
    try:
        # Workers on the same data wait here, and then find the work done.
        with entry_lock(folders[0].with_name(job)):
            wanted = []
            for member in members:
                member.refresh()
                rows = member.missing(only)
                wanted.append(rows[: member.store.make_room(len(rows), cap)] if cap else rows)
            _add(data, members, wanted)
    except OSError as error:
        raise UserError(
            f"Cannot write features to {folders[0].parent}: {error.strerror}. Free some space or "
            "set UNSEEN_CACHE to another folder, and run the command again to continue."
        ) from error
    for member in members:
        member.refresh()


def _add(data: "Dataset", members: Sequence[CachedRows], wanted: Sequence[np.ndarray]) -> None:
    batches = encoded(data.images, [member.source for member in members], wanted)
    unwritten: list[list[Encoded]] = []
    written_at, held = time.monotonic(), 0

    def write() -> None:
        for member, pieces in zip(members, zip(*unwritten, strict=True), strict=False):
            if filled := [piece for piece in pieces if len(piece[0])]:
                rows, outputs = map(np.concatenate, zip(*filled, strict=True))
                member.store.add(data.pixel_keys[rows], outputs)
        unwritten.clear()

    with closing(batches), progress("Computing features", len(_union(wanted))) as advance:
        for batch in batches:
            unwritten.append(batch)
            advance(len(_union([rows for rows, _ in batch])))
            held, now = held + sum(outputs.nbytes for _, outputs in batch), time.monotonic()
            if held >= _MOST_UNWRITTEN_BYTES or now - written_at >= _SECONDS_BETWEEN_WRITES:
                write()
                written_at, held = now, 0
        write()


def encoded(
    images: Images,
    sources: Sequence[Source],
    wanted: Sequence[np.ndarray],
    threads: int | None = None,
) -> Generator[list[Encoded], None, None]:
    """Each source's outputs for the rows that it wants, a batch at a time and in order.

    A picture is decoded once for all sources, and each core takes batches of its own.
    """
    rows, size = _union(wanted), max(source.batch for source in sources)
    wants = np.array([np.isin(rows, each) for each in wanted])
    # A user's own data set need not be safe to share between threads.
    reading = nullcontext() if isinstance(images, FileImages) else Lock()

    def inputs_at(position: int) -> Inputs:
        with reading:
            picture = images[int(rows[position])]
        asking = {s.input: s for s, asks in zip(sources, wants[:, position], strict=True) if asks}
        return {name: source.pixels_of(picture) for name, source in asking.items()}

    def batch_from(start: int) -> list[Encoded]:
        positions = np.arange(start, min(start + size, len(rows)))
        inputs, batch = {position: inputs_at(position) for position in positions.tolist()}, []
        for source, asks in zip(sources, wants, strict=True):
            own = positions[asks[positions]]
            outputs = source.features([inputs[at] for at in own]) if len(own) else np.empty(0)
            batch.append((rows[own], outputs))
        return batch

    return read_ahead(batch_from, range(0, len(rows), size), threads)


def _union(rows: Sequence[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate(rows))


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
    members = [CachedRows(data, member, store_of(member)) for member in encoder.members]
    fill(data, members, only)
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
        keys, inputs = {}, []
        for position in positions:
            try:
                keys[position], picture = read(position)
                inputs.append(encoder.inputs(picture))
                del picture  # it may be large, and encoding takes a while
            except Unreadable as error:
                found[position] = Unreadable(error.name, error.reason)  # frees its frames
        if inputs:
            batch = np.array(list(keys.values()), "S32"), inputs
            rows = np.hstack([member.features(*batch) for member in members])
            found.update(zip(keys, rows, strict=True))
        return [found[position] for position in positions]

    for batch in read_ahead(features_from, range(0, count, encoder.batch)):
        yield from batch


class _Remembering:
    """One backbone, which looks in the cache first and adds to it if it can."""

    def __init__(self, encoder: FrozenEncoder, cache: bool) -> None:
        self._encoder, self._lock = encoder, Lock()
        self._store = None
        with suppress(UserError):  # a model must predict even where nothing can be written
            self._store = store_of(encoder) if cache else None

    def features(self, keys: np.ndarray, inputs: list[Inputs]) -> np.ndarray:
        if self._store is None:
            return self._encoder.features(inputs)
        with self._lock:
            found = self._store.find(keys)
        absent = found.positions == ABSENT
        features = np.empty((len(keys), self._encoder.width), np.float32)
        features[~absent] = found.read(found.positions[~absent])
        if absent.any():
            features[absent] = self._encoder.features(list(compress(inputs, absent)))
            with self._lock, suppress(OSError):
                self._store.add(keys[absent], features[absent])
        return features


def store_of(member: FrozenEncoder) -> RowStore:
    return RowStore(cache_folder("features") / member.cache_key, (member.width,), np.float32)
