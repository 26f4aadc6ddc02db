"""An encoder's files. Each is named by a hash of its content, and never changes."""

import hashlib
import os
import re
import shutil
import stat
from contextlib import suppress
from itertools import islice
from pathlib import Path

from unseen.support.array_files import DamagedFile
from unseen.support.files import atomic

_NAME = re.compile(r"encoder-([0-9a-f]{24})\.[a-z]+")
_WAY_OUT = "Restore it from a copy, or train again."
_NEIGHBOURS_TRIED = 8
_hashes: dict[tuple[object, ...], str] = {}


def write_named(folder: Path, suffix: str, content: bytes | bytearray) -> str:
    """Write a file in `folder`, and return its name."""
    path = folder / f"encoder-{hashlib.sha256(content).hexdigest()[:24]}.{suffix}"
    if not _is_whole(path):
        with atomic(path) as scratch:
            scratch.write_bytes(content)
    return path.name


def verified(folder: Path, name: str) -> Path:
    """The path of a file that `write_named` named, once its content matches that name."""
    if not _is_whole(folder / name) or not _NAME.fullmatch(name):
        raise DamagedFile(f"{folder / name} is missing or damaged. {_WAY_OUT}")
    return folder / name


def share(source: Path, folder: Path) -> None:
    """Put the file in `folder` as a hard link, so that a comparison's runs share one copy."""
    target = folder / source.name
    if _is_whole(target):
        return
    # A link cannot cross file systems, but a neighbouring run may already hold a copy.
    neighbours = islice(folder.parent.glob(f"*/{source.name}"), _NEIGHBOURS_TRIED)
    with atomic(target) as scratch:
        for each in (source, *neighbours):
            with suppress(OSError):
                # Links share their permissions, so one read-only model would lock all later ones.
                if each.stat().st_mode & stat.S_IWUSR and _is_whole(each):
                    os.link(each, scratch)
                    return
        shutil.copyfile(verified(source.parent, source.name), scratch)


def _is_whole(path: Path) -> bool:
    named = _NAME.fullmatch(path.name)
    try:
        return named is not None and content_hash(path).startswith(named[1])
    except OSError:
        return False


def content_hash(path: Path) -> str:
    """A process reads a file once, under however many names it is linked."""
    status = path.stat()
    version = (status.st_dev, status.st_ino or path, status.st_size, status.st_mtime_ns)
    if version not in _hashes:
        with path.open("rb") as stream:
            _hashes[version] = hashlib.file_digest(stream, "sha256").hexdigest()
    return _hashes[version]
