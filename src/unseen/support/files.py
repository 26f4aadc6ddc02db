"""Files that appear whole or not at all, and names that are safe to put in them."""

import csv
import hashlib
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from unseen.support.errors import NewerFormat, UserError

PARTIAL = ".partial-"
_FORMULA = re.compile(r"\s*[=+@-]")
_HARMLESS = re.compile(
    r"""[\s+/-]+ | [=@]  # signs alone: +, --, +/-
    | \s*[+-] (\d+([.,]\d*)? | \.\d+) ([eE][+-]?\d+)? %? \s*  # numbers: -15, +1e-3, -5%
    | [+-] [^\W\d_]+  # one word, which names no cell and calls nothing: +ve""",
    re.VERBOSE,
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The suffix is kept because many writers choose their format by it.
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Get a file's content onto the disk, so that a power cut cannot leave it empty."""
    with path.open("rb" if os.name == "posix" else "rb+") as written:  # it may be read-only
        os.fsync(written.fileno())


def is_partial(path: Path) -> bool:
    return path.name.startswith((PARTIAL, f".unseen{PARTIAL}"))


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left behind. The caller must hold the folder's lock."""
    for scratch in (*folder.glob(f"{PARTIAL}*"), *folder.glob(".tmp??????")):  # safetensors' own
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
    """Keep a spreadsheet from running text as a formula. Other text stays as it is."""
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def write_rows(stream: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Write CSV rows in which users' text stays text."""
    line = io.StringIO()
    writer = csv.writer(line, lineterminator="\r\n")  # it quotes only the line breaks named here
    for row in rows:
        writer.writerow(map(inert_cell, row))
        stream.write(line.getvalue().removesuffix("\r\n") + "\n")
        line.seek(0)
        line.truncate()


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        write_rows(stream, rows)
