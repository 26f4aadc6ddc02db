"""Decoding every image once, to learn its size, its hashes, and whether it reads."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import deep_image_of
from unseen.data.images.decode import Unreadable
from unseen.data.images.digests import DEEP, deep_record, digest_of
from unseen.data.images.sequences import (
    MISSING,
    FileImages,
    Images,
    file_checksum,
    file_stamp,
    map_images,
)
from unseen.support.cache import cache_folder
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore

FORMAT = 6
"""Raise it when a record changes, or any file decodes to another picture."""
_RECORD = np.dtype(
    [
        ("digest", "S32"),
        ("size", np.int32, 2),
        ("unused", np.uint8),
        ("is_blank", bool),
        ("deep", DEEP),
        ("checksum", "S16"),
        ("is_settled", bool),
    ]
)
_CLOCK_STEP_NS = 3 * 10**9
"""Some file systems keep times to 2 seconds, so a later write can leave a stamp as it is."""
_BLANK_SPREAD = 2


@dataclass(frozen=True)
class Scan:
    digests: np.ndarray
    sizes: np.ndarray
    unused: np.ndarray
    """What each file holds beyond its picture, as `Unused` flags."""
    is_blank: np.ndarray
    deep: np.ndarray
    failures: dict[int, str]
    """Why each unreadable row is so."""


def scan_memory(images: Images) -> Scan:
    records = np.zeros(len(images), _RECORD)
    return _scan(images, records, np.arange(len(images)), lambda row: None)


def scan_files(paths: Sequence[str], source: str, accept_truncated: bool) -> tuple[Images, Scan]:
    """Decode the files that no earlier scan of `source` saw as they are now."""
    # On Windows the time of change is the time of creation, so a stamp proves nothing.
    settled_before = time.time_ns() - _CLOCK_STEP_NS if os.name != "nt" else -1
    stamps = np.fromiter(map(file_stamp, paths), np.dtype((np.int64, len(MISSING))))
    keys = np.array(
        [fingerprint(*each) for each in zip(paths, stamps.tolist(), strict=True)], "S32"
    )
    folder = cache_folder("scans") / fingerprint(FORMAT, source, accept_truncated)
    store = RowStore(folder, (_RECORD.itemsize,), np.uint8)
    rows = np.zeros((len(paths), _RECORD.itemsize), np.uint8)
    found = store.find(keys)
    known = found.positions != ABSENT
    rows[known] = found.read(found.positions[known])
    records, before = rows.view(_RECORD)[:, 0], rows.copy()
    images = FileImages(paths, stamps, records["checksum"], accept_truncated)

    def verify(row: int) -> None:
        checksum = file_checksum(paths[row]) if os.path.isfile(paths[row]) else b""  # noqa: PTH113
        if file_stamp(paths[row]) != tuple(stamps[row]):
            checksum = b"changed"  # so that reading it fails
        if checksum != records["checksum"][row]:
            rows[row] = 0
            records["checksum"][row] = checksum
        records["is_settled"][row] = 0 <= stamps[row, 2] < settled_before

    try:
        scan = _scan(images, records, np.flatnonzero(~records["is_settled"]), verify)
    finally:  # An interrupted scan keeps what it has learned.
        learned = (rows != before).any(axis=1) & (records["digest"] != b"")
        with suppress(OSError):  # On a full disk the next load is merely slower.
            store.add(keys[learned], rows[learned])
    return replace(images, checksums=records["checksum"].copy()), scan


def _scan(
    images: Images, records: np.ndarray, rows: np.ndarray, verify: Callable[[int], None]
) -> Scan:
    """Fill in the records of those `rows` that have no digest once they are verified."""
    failures = {}

    def describe(row: int) -> None:
        verify(row)
        try:
            if not records["digest"][row]:
                _record(images[row], records[row])
        except Unreadable as error:
            failures[row] = error.reason

    with progress("Checking images", len(rows)) as advance:
        for _ in map_images(images, describe, rows.tolist()):
            advance(1)
    digests, sizes = records["digest"].copy(), records["size"].astype(np.int64)
    return Scan(digests, sizes, records["unused"], records["is_blank"], records["deep"], failures)


def _record(picture: Image.Image, record: np.void) -> None:
    record["size"], record["unused"] = picture.size, picture.info.get("unused", 0)
    record["is_blank"] = np.ptp(picture.getextrema(), axis=1).max() <= _BLANK_SPREAD
    digest = digest_of(picture)
    if deep := deep_image_of(picture):
        record["deep"] = deep_record(deep, digest)
    record["digest"] = digest  # last, since it marks the record as whole
