"""Text files in the encodings that editors and spreadsheets use."""

import codecs
import re
from pathlib import Path

from unseen.support.errors import UserError
from unseen.support.progress import log

MAX_TABLE_BYTES = 10**9

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_BYTES = 4096
_CODE_FENCE = re.compile(r"^```.*$", re.MULTILINE)


def require_size(path: Path, size: int, limit: int = MAX_TABLE_BYTES) -> None:
    if size > limit:
        raise UserError(
            f"{path} holds {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB for such "
            "a file. Check that it is the right one, or leave out what is not needed."
        )


def read_text(path: Path, limit: int = MAX_TABLE_BYTES) -> str:
    """The file's text, with every line ending as a line feed."""
    try:
        require_size(path, path.stat().st_size, limit)
        with path.open("rb") as stream:
            content = stream.read(limit)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        text = _decode(content, path)
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is damaged, or is not text. Save it again as UTF-8.") from error
    text = text.rstrip("\0\x1a")
    if text.count("\0") > len(text) / 100:
        raise UserError(f"{path} is not a text file. Save it again as UTF-8 text.")
    # Fixed-width exports leave NULs, and files that were joined keep their byte order marks.
    text = text.replace("\0", "").replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    return _CODE_FENCE.sub("", text) if text.startswith("```") else text


def _decode(content: bytes, path: Path) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return content.decode(encoding)
    head = content[:_SAMPLE_BYTES]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 8:
        return content.decode("utf-16-be" if even > odd else "utf-16-le")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        encoding = _legacy_encoding(content)
    log.info("%s is not UTF-8, so it is read as %s.", path.name, encoding)
    return content.removeprefix(codecs.BOM_UTF8).decode(encoding)


def _legacy_encoding(content: bytes) -> str:
    """Windows-1252, unless whole words lie outside ASCII, as they do in other scripts."""
    if not re.search(rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{4}", content):
        return "cp1252"
    from charset_normalizer import from_bytes

    guess = from_bytes(content).best()
    return guess.encoding if guess else "cp1252"
