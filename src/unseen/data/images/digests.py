"""Decoding every image once, to learn its size, a hash of its pixels, and whether it reads."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image

from unseen.data.dataset import Images
from unseen.data.images.decode import DECODER, Unreadable
from unseen.data.images.sequences import FileImages, map_images
from unseen.support.cache import cache_folder
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore

FORMAT = 3
_RECORD = np.dtype([("digest", "S32"), ("size", np.int32, 2), ("unused", np.uint8)])


@dataclass(frozen=True)
class Scan:
    digests: np.ndarray
    sizes: np.ndarray
    unused: np.ndarray
    """What each file holds beyond its picture, as `Unused` flags."""
    failures: dict[int, str]
    """Why each unreadable row is so."""


def digest_of(image: Image.Image) -> str:
    digest = hashlib.sha256(repr(image.size).encode())
    digest.update(image.tobytes())
    return digest.hexdigest()[:32]


def scan_memory(images: Images) -> Scan:
    return _scan(images, np.zeros(len(images), _RECORD))


def scan_files(images: FileImages, source: str) -> Scan:
    """Scan the files that no earlier scan of `source` saw with this size and time."""
    key = fingerprint(FORMAT, DECODER, source, images.accept_truncated)
    store = RowStore(cache_folder("scans") / key, (_RECORD.itemsize,), np.uint8)
    identities = zip(images.paths, images.stamps.tolist(), strict=True)
    files = np.array([fingerprint(*identity) for identity in identities], "S32")
    rows = np.zeros((len(images), _RECORD.itemsize), np.uint8)
    found = store.find(files)
    known = found.positions != ABSENT
    rows[known] = found.read(found.positions[known])
    try:
        return _scan(images, rows.view(_RECORD)[:, 0])
    finally:  # An interrupted scan keeps what it has learned.
        learned = ~known & (rows[:, 0] != 0)
        with suppress(OSError):  # On a full disk the next load is merely slower.
            store.add(files[learned], rows[learned])


def _scan(images: Images, records: np.ndarray) -> Scan:
    """Fill in the records that have no digest yet."""
    failures = {}

    def describe(row: int) -> None:
        try:
            image = images[row]
            records[row] = digest_of(image), image.size, image.info.get("unused", 0)
        except Unreadable as error:
            failures[row] = error.reason

    pending = np.flatnonzero(records["digest"] == b"").tolist()
    with progress("Checking images", len(pending)) as advance:
        for _ in map_images(images, describe, pending):
            advance(1)
    sizes = records["size"].astype(np.int64)
    return Scan(records["digest"].copy(), sizes, records["unused"], failures)
