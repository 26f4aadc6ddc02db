"""Writing where the user says: one writer at a time, whole files, and never over the user's own.

A file is ours if the hidden record in its folder lists its name and the hash of its content.
So a copied folder keeps its outputs, and a file that the user has edited is the user's. The record
only grows, and gets its line before the file gets its name, so a kill between the two is harmless.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from unseen.support.errors import UserError, listing
from unseen.support.files import PARTIAL, fingerprint, flush, remove_partial_files, write_json

RECORD = ".unseen-outputs"
_FORMAT = 1
_UNFINISHED = ".unseen-unfinished"
_ANOTHER_OUT = "choose another --out"

_Hashes = dict[str, set[str]]
# Reading a record again for each of a folder's files would take quadratic time.
_last_read: dict[tuple[int, ...], _Hashes] = {}


def is_output(path: Path) -> bool:
    """Whether unseen wrote this file, and nobody has changed it since."""
    try:
        known = _recorded(path.parent / RECORD).get(path.name)
        return known is not None and path.is_file() and _hash_of(path) in known
    except OSError:
        return False


def require_replaceable(path: Path) -> None:
    """Refuse a path at which writing a file would lose something of the user's."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give the name of a file, which may be inside it.")
    if path.is_file() and path.stat().st_size and not is_output(path.resolve()):
        raise UserError(
            f"{path} would be lost: it was not written by unseen, or has been edited since. "
            "Choose another --out, or delete it."
        )


def adopt(paths: Iterable[Path]) -> None:
    """Record existing files as ours. Paths that are not files are passed over."""
    for path in filter(Path.is_file, paths):
        _record(path, _hash_of(path))


@contextmanager
def output_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block succeeds."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which holds nothing
        yield path
        return
    require_replaceable(path)
    target = path.resolve()  # writes through a link
    with _scratch_for(target, target.parent) as scratch:
        yield scratch
        flush(scratch)
        require_replaceable(path)  # the block may have taken hours
        _record(target, _hash_of(scratch))
        scratch.replace(target)


@contextmanager
def output_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content `path`, a new or empty folder, gets on success."""
    require_empty(path)
    target = path.resolve()
    # An existing folder cannot be replaced: it may be a mount point, or someone's working folder.
    exists = target.is_dir()
    with _scratch_for(target, target if exists else target.parent) as scratch:
        _undo_unfinished(target)
        scratch.mkdir()
        yield scratch
        require_empty(path)
        files = _files_in(scratch)
        adopt(files)
        if target.is_dir():
            _move_entries(scratch, target)
        else:
            scratch.rename(target)


def require_empty(folder: Path) -> None:
    """Refuse a path that `output_folder` would refuse, before the work of filling it."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give --out a new or empty folder.")
    if folder.is_dir():
        held = {entry.name for entry in folder.iterdir() if not entry.name.startswith(".")}
        if held := held - {"lost+found", *(entry.name for entry in _unfinished_entries(folder))}:
            raise UserError(
                f"{folder} already holds {listing(sorted(held))}. Give --out a new or empty folder."
            )


def is_unfinished(folder: Path) -> bool:
    """Whether `output_folder` was killed while it filled this folder, and has not run since."""
    return (folder / _UNFINISHED).exists()


@contextmanager
def claimed(folder: Path, way_out: str = _ANOTHER_OUT) -> Iterator[None]:
    """Hold the folder's lock. The system frees it when a process dies."""
    with _locked(folder / ".lock", folder, way_out):
        remove_partial_files(folder)
        yield


@contextmanager
def _locked(lock: Path, output: Path, way_out: str) -> Iterator[None]:
    try:
        lock.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(lock).acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another command is writing to {output}. Wait for it, or {way_out}."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {output}: {error.strerror}. Make it writable, or {way_out}."
        ) from error
    with held:
        yield


@contextmanager
def _scratch_for(target: Path, folder: Path) -> Iterator[Path]:
    """A locked, free path in `folder`. It is the same each time, so a rerun clears a kill's."""
    stem = f".unseen{PARTIAL}{fingerprint(target.name)[:12]}"
    lock, scratch = folder / f"{stem}-lock", folder / f"{stem}{target.suffix}"
    with _locked(lock, target, _ANOTHER_OUT):
        try:
            _remove(scratch)
            yield scratch
        finally:
            _remove(scratch)
            with suppress(OSError):  # Windows removes it on release instead
                lock.unlink()


def _move_entries(scratch: Path, folder: Path) -> None:
    # Readers look for a description first, so descriptions arrive last.
    entries = sorted(scratch.iterdir(), key=lambda entry: (entry.suffix == ".json", entry.name))
    entries = [entry for entry in entries if entry.name not in (RECORD, ".lock")]
    for name, hashes in _recorded(scratch / RECORD).items():
        for content_hash in hashes:
            _record(folder / name, content_hash)
    write_json(folder / _UNFINISHED, [entry.name for entry in entries])
    for entry in entries:
        entry.rename(folder / entry.name)
    (folder / _UNFINISHED).unlink()


def _unfinished_entries(folder: Path) -> list[Path]:
    """What a killed `output_folder` had moved in, unless the user has changed it."""
    if not is_unfinished(folder):
        return []
    names = json.loads((folder / _UNFINISHED).read_bytes())
    moved = [entry for entry in folder.iterdir() if entry.name in names]
    return [entry for entry in moved if all(map(is_output, _files_in(entry)))]


def _undo_unfinished(folder: Path) -> None:
    for entry in _unfinished_entries(folder):
        _remove(entry)
    (folder / _UNFINISHED).unlink(missing_ok=True)


def _files_in(entry: Path) -> list[Path]:
    found = entry.rglob("*") if entry.is_dir() else [entry]
    return [path for path in found if path.is_file() and path.name not in (RECORD, ".lock")]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record(path: Path, content_hash: str) -> None:
    record = path.with_name(RECORD)
    known = _recorded(record)
    if content_hash in known.get(path.name, ()):
        return
    # One append, so that writers of other files need no lock. It starts a line, in case the
    # last one was cut short.
    line = "\n" + json.dumps({"format": _FORMAT, "name": path.name, "sha256": content_hash})
    with record.open("ab") as file:
        before = _version_of(record)
        file.write(line.encode())
        file.flush()
        os.fsync(file.fileno())
    after = _version_of(record)
    if _last_read.pop(before, None) is known and after[-1] == before[-1] + len(line):
        known.setdefault(path.name, set()).add(content_hash)
        _last_read[after] = known


def _recorded(record: Path) -> _Hashes:
    if not record.is_file():
        return {}
    version = _version_of(record)
    if (known := _last_read.get(version)) is None:
        known = {}
        for line in record.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # such a line vouches for nothing
                entry = json.loads(line)
                if entry["format"] == _FORMAT:
                    known.setdefault(entry["name"], set()).add(entry["sha256"])
        _last_read.clear()
        _last_read[version] = known
    return known


def _version_of(record: Path) -> tuple[int, ...]:
    status = record.stat()
    return status.st_dev, status.st_ino, status.st_ctime_ns, status.st_size
