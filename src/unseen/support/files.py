"""Files that appear whole or not at all, and names that are safe to put in them."""

import csv
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from unseen.support.errors import NewerFormat, UserError

_PARTIAL = ".partial-"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept because many writers choose their format by it.
    scratch = path.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path`, which must be absent or empty, on success."""
    path = path.resolve()
    scratch = path.with_name(f".{path.name}{_PARTIAL}{uuid.uuid4().hex[:12]}")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if path.is_dir():  # it may be a mount point, or the working folder
            for entry in scratch.iterdir():
                shutil.move(entry, path)
        else:
            scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def is_partial(path: Path) -> bool:
    return path.name.startswith(_PARTIAL)


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for scratch in (*folder.glob(f"{_PARTIAL}*"), *folder.glob(".tmp??????")):  # safetensors' own
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a JSON file of ours, whose `format` may be at most `newest`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig"))
        version = int(content["format"])
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or was not written by unseen. "
            "Restore it from a copy, or use another folder."
        ) from error
    require_format(path, version, newest)
    return content


def require_format(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise NewerFormat(
            f"{path} has format {version}, and this release reads up to {newest}. Upgrade unseen."
        )


def fingerprint(*parts: Any) -> str:
    """A short stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


def slug(name: str) -> str:
    """One path component for a user's name; distinct names stay distinct on any file system."""
    plain = re.sub(r"[^a-z0-9_+-]+", "_", name.lower())[:48]
    return plain if plain == name and plain else f"{plain}-{fingerprint(name)[:8]}"


def inert_cell(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula. Numbers such as -15 stay as they are."""
    if not isinstance(cell, str) or re.fullmatch(r"[+-]\d+(\.\d+)?", cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_rows(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV rows in which users' text stays text."""
    csv.writer(stream, lineterminator="\n").writerows(map(inert_cell, row) for row in rows)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        write_rows(stream, rows)
