"""Text files in the encodings that editors and spreadsheets use."""

import math
from pathlib import Path

from charset_normalizer import from_bytes

from unseen.support.errors import UserError
from unseen.support.progress import log

MAX_TABLE_BYTES = 10**9

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_CHAOS = 0.2


def require_size(path: Path, size: int, limit: int = MAX_TABLE_BYTES) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB for such "
            "a file. Check that it is the right one, or leave out what is not needed."
        )


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_TABLE_BYTES) -> str:
    """The file's text, with every line ending as a line feed."""
    try:
        require_size(path, path.stat().st_size, limit)
        content = path.read_bytes()
        text = content.decode(encoding) if encoding else _decode(content, path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (LookupError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as {encoding} ({error}). Check --encoding.") from error
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _decode(content: bytes, path: Path) -> str:
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=math.inf)
    # The library ranks a few Chinese names below their cp1252 garble, but UTF-8 is no accident.
    sure = (reading for reading in readings if reading.encoding == "utf_8" and 0 not in content)
    best = next(sure, readings.best())
    if best is None or (best.chaos > _MOST_CHAOS and not best.bom and best.encoding != "utf_8"):
        raise UserError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 or, for a "
            "table, name its encoding, as in --encoding cp1251."
        )
    if best.encoding == "cp1252":
        log.warning("%s is read as Windows-1252. If names look wrong, give --encoding.", path.name)
    return str(best)
