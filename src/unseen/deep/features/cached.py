"""What a frozen backbone makes of each image, computed once and shared through the cache."""

import hashlib
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from unseen.data.dataset import Dataset
from unseen.data.images.decode import resize
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.load import Backbone
from unseen.deep.features.engines import Engine, exact_engine
from unseen.deep.features.fast_pass import fast_engine
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore

FORMAT = 3
"""Raise this whenever an engine's results change."""
STAGE_CAP_BYTES = 16 * 10**9
_SECONDS_BETWEEN_WRITES = 2.0
_MOST_UNWRITTEN_BYTES = 32 << 20


class FrozenRows:
    """`rows[numbers]` gives those images' float32 outputs, from the cache where it has them."""

    def __init__(
        self, data: Dataset, image_size: int, store: RowStore, engine: Callable[[], Engine]
    ) -> None:
        self._data, self._image_size, self._store = data, image_size, store
        self.engine = cache(engine)
        self._found = store.find(data.digests)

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
        return np.sort(absent[np.unique(self._data.digests[absent], return_index=True)[1]])

    def fill(self, cap: int | None = None, only: np.ndarray | None = None) -> None:
        """Compute and store what is missing, or as much of it as fits under `cap` bytes."""
        if not len(self.missing(only)):
            return
        store, digests = self._store, self._data.digests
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
                    digests = self._data.digests[rows[written:done]]
                    self._store.add(digests, np.concatenate(unwritten))
                    advance(done - written)
                    unwritten, written, written_at = [], done, now

    def _compute(self, rows: np.ndarray) -> Generator[np.ndarray, None, None]:
        """Outputs rounded as the cache would hold them, so that its state changes no result."""
        images, dtype = self._data.images, self._store.dtype
        largest = np.finfo(dtype).max
        batches = self.engine().stream(lambda row: resize(images[row], self._image_size), rows)
        return (batch.clip(-largest, largest).astype(dtype) for batch in batches)


@dataclass(frozen=True)
class _JoinedRows:
    members: list[FrozenRows]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([member[rows] for member in self.members], axis=1)


def frozen_rows(
    data: Dataset,
    backbone: Backbone,
    *,
    device: torch.device,
    stage: str | None = None,
    only: np.ndarray | None = None,
) -> FrozenRows | _JoinedRows:
    """Each image's pooled features, or its output of `stage`.

    What is missing is computed now: for all rows, or `only` these.
    """
    members = [_rows(data, member, device, stage) for member in backbone.members]
    for rows in members:
        rows.fill(None if stage is None else STAGE_CAP_BYTES, only)
    return _JoinedRows(members) if backbone.joined else members[0]


def uncached(digests: np.ndarray, member: Backbone) -> int:
    """How many distinct images among these the cache has no features of."""
    return int((_store(member, None).find(np.unique(digests)).positions == ABSENT).sum())


def engine_for(backbone: Backbone, device: torch.device, stage: str | None = None) -> Engine:
    if backbone.fast and stage is None:
        return fast_engine(backbone)
    return exact_engine(_network(backbone, stage), device)


def _rows(data: Dataset, backbone: Backbone, device: torch.device, stage: str | None) -> FrozenRows:
    engine = partial(engine_for, backbone, device, stage)
    return FrozenRows(data, backbone.architecture["image_size"], _store(backbone, stage), engine)


def _store(backbone: Backbone, stage: str | None) -> RowStore:
    if stage is None:
        key = fingerprint(FORMAT, backbone.key, backbone.fast)
        return RowStore(cache_folder("features") / key, (backbone.encoder.width,), np.float32)
    side = backbone.architecture["image_size"]
    blank = np.zeros((1, 3, side, side), np.uint8)
    shape = engine_for(backbone, torch.device("cpu"), stage).run(blank).shape[1:]
    key = fingerprint(FORMAT, backbone.key, stage)
    return RowStore(cache_folder("stages") / key, shape, np.float16)


def _network(backbone: Backbone, stage: str | None) -> nn.Module:
    network = backbone.encoder if stage is None else backbone.encoder.up_to(stage)
    return nn.Sequential(_Grey(), network) if backbone.architecture["channels"] == 1 else network


class _Grey(nn.Module):
    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return to_grey(images)
