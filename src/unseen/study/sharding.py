"""The feature pass, shared out over an executor's workers."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from unseen.data.dataset import Dataset
from unseen.encoders.cache import cached_features, encoded, store_of
from unseen.encoders.frozen import FrozenEncoder
from unseen.study.executors.base import Executor, Failure, Workload
from unseen.study.executors.on_local import LocalExecutor
from unseen.support.cache import cache_folder
from unseen.support.errors import UnseenError, UserError
from unseen.support.faults import CONTINUES
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT
from unseen.support.threads import cores

_SMALLEST_SHARD, _LARGEST_SHARD = 64, 2048
_SHARDS_OF_A_WORKER = 4  # so that a slow or lost worker delays little
_WORKERS_OF_A_CLUSTER = 16  # where --workers does not say
_THREADS_ON_A_CLUSTER = 4


def compute_features(
    data: Dataset,
    encoder: FrozenEncoder,
    rows: np.ndarray | None,
    executor: Executor,
    folder: Path | None = None,
) -> None:
    """Put the features of `rows`, or of all, in this machine's cache.

    Workers send their features back, so they need not share the cache. Those on other machines
    must see the image files and `folder`, which holds the encoder's files meanwhile.
    """
    rows = np.arange(len(data)) if rows is None else np.asarray(rows)
    distinct = np.sort(rows[np.unique(data.pixel_keys[rows], return_index=True)[1]])
    missing = [
        distinct[store_of(member).find(data.pixel_keys[distinct]).positions == ABSENT]
        for member in encoder.members
    ]
    is_alone = isinstance(executor, LocalExecutor) and (executor.workers or 1) == 1
    if is_alone or max(map(len, missing)) <= _SMALLEST_SHARD:
        cached_features(data, encoder, rows)
        return
    folder = folder or cache_folder("features")
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.absolute()
    with TemporaryDirectory(prefix=".encoder-", dir=folder) as shared:
        members = list(encoder.members)
        if executor.is_cluster:
            members = [member.reading_from(Path(shared)) for member in members]
        _fill(data, members, _shards(missing, executor), executor, folder)


@dataclass(frozen=True)
class _Shard:
    member: int
    rows: np.ndarray


def _shards(missing: list[np.ndarray], executor: Executor) -> list[_Shard]:
    wanted = _SHARDS_OF_A_WORKER * (executor.workers or _WORKERS_OF_A_CLUSTER)
    size = min(max(sum(map(len, missing)) // wanted, _SMALLEST_SHARD), _LARGEST_SHARD)
    return [
        _Shard(member, rows[start : start + size])
        for start in range(0, max(map(len, missing)), size)
        for member, rows in enumerate(missing)
        if start < len(rows)
    ]


def _fill(
    data: Dataset,
    members: list[FrozenEncoder],
    shards: list[_Shard],
    executor: Executor,
    folder: Path,
) -> None:
    share = max(1, cores() // (executor.workers or 1))
    threads = _THREADS_ON_A_CLUSTER if executor.is_cluster else share
    device = str(getattr(members[0], "device", "cpu"))
    encoding = _Encoding(data, members, [member.cache_key for member in members], threads)
    workload = Workload(encoding, shards, threads, device, folder)
    failures, shards_left = [], np.bincount(np.concatenate([shard.rows for shard in shards]))
    with (
        progress("Computing features", int((shards_left > 0).sum())) as advance,
        closing(executor.outcomes(workload)) as outcomes,
    ):
        for position, outcome in outcomes:
            shard = shards[position]
            if isinstance(outcome, Failure):
                failures.append(outcome)
            else:
                store_of(members[shard.member]).add(data.pixel_keys[shard.rows], outcome)
            shards_left[shard.rows] -= 1  # an image is in a shard of each backbone
            advance(int((shards_left[shard.rows] == 0).sum()))
    if failures:
        kind = UserError if failures[0].is_mistake else UnseenError
        raise kind(f"A worker could not compute features. {failures[0].cause} {CONTINUES}")


@dataclass(frozen=True)
class _Encoding:
    """What a worker does with a shard."""

    data: Dataset
    members: list[FrozenEncoder]
    cache_keys: list[str]
    threads: int

    def __call__(self, shard: _Shard) -> np.ndarray | Failure:
        member = self.members[shard.member]
        if member.cache_key != self.cache_keys[shard.member]:
            cause = "Its onnxruntime is another release. Install the same one on every machine."
            return Failure(cause, is_mistake=True)
        try:
            batches = encoded(self.data.images, [member], [shard.rows], self.threads)
            return np.concatenate([features for ((_, features),) in batches])
        except UnseenError as error:
            return Failure(str(error), isinstance(error, UserError))
