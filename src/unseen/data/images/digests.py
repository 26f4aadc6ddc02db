"""Decoding every image once, to learn its size, a hash of its pixels, and whether it reads."""

import hashlib
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from unseen.data.dataset import Images
from unseen.data.images.decode import DECODER, Unreadable
from unseen.data.images.sequences import FileImages
from unseen.data.images.threads import map_rows
from unseen.support.cache import cache_folder
from unseen.support.files import atomic, fingerprint
from unseen.support.progress import progress

FORMAT = 1
_RECORD = np.dtype([("file", "S32"), ("digest", "S32"), ("size", np.int32, 2)])

Outcome = tuple[str, tuple[int, int]] | Unreadable


@dataclass(frozen=True)
class Scan:
    digests: np.ndarray
    sizes: np.ndarray
    failures: dict[int, str]
    """Why each unreadable row is so."""


def digest_of(image: Image.Image) -> str:
    digest = hashlib.sha256(repr(image.size).encode())
    digest.update(image.tobytes())
    return digest.hexdigest()[:32]


def scan_memory(images: Images) -> Scan:
    records = np.zeros(len(images), _RECORD)
    # In one thread, since a user's data set need not be safe to share.
    failures = _decode_into(records, images, range(len(images)), map)
    return Scan(records["digest"].copy(), records["size"].astype(np.int64), failures)


def scan_files(images: FileImages, source: str) -> Scan:
    """Scan the files that the last scan of `source` did not see with this size and time."""
    key = fingerprint(FORMAT, DECODER, source, images.accept_truncated)
    entry = cache_folder("scans") / f"{key}.zip"
    records = np.zeros(len(images), _RECORD)
    for row, path in enumerate(images.paths):
        identity = ascii((path, images.stamps[row].tolist())).encode()
        records["file"][row] = hashlib.sha256(identity).hexdigest()[:32]

    remembered = _recall(entry)
    if len(remembered):
        at = np.searchsorted(remembered["file"], records["file"]).clip(max=len(remembered) - 1)
        known = remembered["file"][at] == records["file"]
        records[known] = remembered[at[known]]
    pending = np.flatnonzero(records["digest"] == b"").tolist()
    try:
        failures = _decode_into(records, images, pending, map_rows)
    finally:  # An interrupted scan keeps what it has learned.
        if (records["digest"][pending] != b"").any():
            _remember(entry, records[records["digest"] != b""])
    return Scan(records["digest"].copy(), records["size"].astype(np.int64), failures)


def _decode_into(
    records: np.ndarray,
    images: Images,
    rows: Sequence[int],
    mapper: Callable[[Callable[[int], Outcome], Sequence[int]], Iterator[Outcome]],
) -> dict[int, str]:
    def describe(row: int) -> Outcome:
        try:
            image = images[row]
        except Unreadable as error:
            return error
        return digest_of(image), image.size

    failures = {}
    with progress("Checking images", len(rows)) as advance:
        for row, outcome in zip(rows, mapper(describe, rows), strict=True):
            if isinstance(outcome, Unreadable):
                failures[row] = outcome.reason
            else:
                records["size"][row], records["digest"][row] = outcome[1], outcome[0]
            advance(1)
    return failures


def _recall(entry: Path) -> np.ndarray:
    # The zip's checksum shows damage, and then every file is scanned again.
    damage = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
    with suppress(*damage), zipfile.ZipFile(entry) as stored:
        return np.frombuffer(stored.read("records"), _RECORD)
    return np.zeros(0, _RECORD)


def _remember(entry: Path, records: np.ndarray) -> None:
    # On a full disk the next load is merely slower.
    with suppress(OSError), atomic(entry) as scratch, zipfile.ZipFile(scratch, "w") as stored:
        stored.writestr("records", records[np.argsort(records["file"])].tobytes())
