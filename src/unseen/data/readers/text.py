"""Text files in the encodings that editors and spreadsheets use, compressed or not."""

import bz2
import gzip
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO, Any

from charset_normalizer import from_bytes

from unseen.support.errors import UserError
from unseen.support.progress import log

MAX_TABLE_BYTES = 10**9
MAX_ROWS = 5_000_000
MAX_EXPANSION = 200
"""How many times its own size a file may unpack to, once that is large."""

JSON = (".json", ".jsonl", ".ndjson")
LISTS = (".txt", ".lst", ".list")
WORKBOOKS = (".xlsx", ".xlsm")
PARQUET = (".parquet", ".pq")
DELIMITED = (".csv", ".tsv", ".tab")
_TEXT_TABLES = (*DELIMITED, *JSON)
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
_CHUNK_BYTES = 2**22
_WITH_ZEROS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Windows-1252 takes nearly any bytes, but its languages have no words wholly outside ASCII.
_NOT_WESTERN = re.compile(rb"(?<![A-Za-z\xa1-\xff])[\xa1-\xff]{3,}+(?![A-Za-z])")


def content_suffix(path: str | Path) -> str:
    """`.csv` for `labels.csv` and for `labels.csv.gz`."""
    file = PurePath(str(path).lower())
    inner = PurePath(file.stem).suffix
    return inner if file.suffix in _COMPRESSIONS and inner in _TEXT_TABLES else file.suffix


def is_table(path: str | Path) -> bool:
    return content_suffix(path) in (*_TEXT_TABLES, *WORKBOOKS, *PARQUET)


def require_rows(name: object, count: int) -> None:
    if count > MAX_ROWS:
        raise UserError(f"{name} has over {MAX_ROWS:,} rows, which is the limit. Use a part of it.")


def require_size(path: Path, size: int, limit: int = MAX_TABLE_BYTES) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB for such "
            "a file. Check that it is the right one, or leave out what is not needed."
        )


def read_text(
    path: Path, encoding: str | None = None, limit: int = MAX_TABLE_BYTES, row_mark: bytes = b"\n"
) -> str:
    """The file's text, with every line ending as a line feed."""
    try:
        require_size(path, stored := path.stat().st_size, limit)
        size = rows = 0
        for chunk in _chunks(path):  # Nothing is held until the whole is known to be in bounds.
            size, rows = size + len(chunk), rows + chunk.count(row_mark)
            require_size(path, size, min(limit, max(10**8, MAX_EXPANSION * stored)))
            require_rows(path, rows - 1)
        content = b"".join(_chunks(path))
        text = content.decode(encoding) if encoding else _decode(content, path)
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read {path}: {cause}. Check the path and the file.") from error
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as {encoding} ({error}). Check --encoding.") from error
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _chunks(path: Path) -> Iterator[bytes]:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _unzip}
    with openers.get(path.suffix.lower(), open)(path, "rb") as stream:
        yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")


def _unzip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as zipped:
        names = [name for name in zipped.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise UserError(f"{path} holds more than one table. Unpack it, and give the folder.")
        return zipped.open(names[0])


def _decode(content: bytes, path: Path) -> str:
    if 0 not in content:
        with suppress(UnicodeError):  # The library takes some valid UTF-8 for a code page.
            return content.decode()
    best = from_bytes(
        content, cp_isolation=_WITH_ZEROS if 0 in content else ["cp1252"], threshold=math.inf
    ).best()
    if best is None or (best.encoding == "cp1252" and _NOT_WESTERN.search(content)):
        raise UserError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 or, for a "
            "table, name its encoding, as in --encoding cp1251."
        )
    if best.encoding == "cp1252":
        log.warning("%s is read as Windows-1252. If names look wrong, give --encoding.", path.name)
    return str(best)
