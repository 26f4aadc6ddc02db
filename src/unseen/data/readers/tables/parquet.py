"""Parquet, with the class names and the images that the Hugging Face Hub stores in it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from unseen.data.readers.archives import cached_folder, room_check
from unseen.data.readers.tables.table import Table
from unseen.data.readers.text import require_rows, require_size
from unseen.support.errors import UserError

_IMAGES_AT_ONCE = 16


def read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    with _named_if_damaged(path):
        schema = parquet.read_schema(path)
        # As dictionaries, so that a long value that is repeated is held once.
        texts = [field.name for field in schema if str(field.type) in ("string", "large_string")]
        stored = parquet.ParquetFile(path, read_dictionary=texts)
    details = stored.metadata
    require_rows(str(path), details.num_rows)
    groups = [details.row_group(number) for number in range(details.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    pictures = [field.name for field in schema if _holds_images(stored, field, path)]
    text = (chunk for chunk in chunks if chunk.path_in_schema.split(".")[0] not in pictures)
    require_size(path, sum(chunk.total_uncompressed_size for chunk in text))

    @cache
    def column(at: int) -> list[Any]:
        name = schema.names[at]
        with _named_if_damaged(path):
            if name in pictures:
                return _extracted(stored, name, path)
            values = [v for chunk in stored.read([name]).column(0).chunks for v in _values(chunk)]
        if names := _class_names(schema, name):  # -1 means no label
            return [names.get(code, "") for code in values]
        return [v["path"] if _is_image_record(v) else v for v in values]

    held = frozenset(map(schema.names.index, pictures))
    return Table(str(path), schema.names, column, range(1, details.num_rows + 1), pictures=held)


@contextmanager
def _named_if_damaged(path: Path) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except MemoryError:
        raise
    except (ArrowException, OSError) as error:
        raise UserError(
            f"Cannot read the Parquet file {path} ({error}). Write it again."
        ) from error


def _values(chunk: Any) -> list[Any]:
    if not hasattr(chunk, "dictionary"):
        return chunk.to_pylist()
    distinct = chunk.dictionary.to_pylist()
    return [None if at is None else distinct[at] for at in chunk.indices.to_pylist()]


def _class_names(schema: Any, column: str) -> dict[int, str]:
    with suppress(TypeError, KeyError, ValueError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return dict(enumerate(features[column]["names"]))
    return {}


def _is_image_record(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"bytes", "path"}


def _cells(stored: Any, column: str) -> Iterator[tuple[bytes | None, str]]:
    for batch in stored.iter_batches(_IMAGES_AT_ONCE, columns=[column], use_threads=False):
        for cell in batch.column(0).to_pylist():
            yield (cell["bytes"], cell.get("path") or "") if isinstance(cell, dict) else (cell, "")


def _holds_images(stored: Any, field: Any, path: Path) -> bool:
    """Bytes that are not text. Some programs store names as bytes."""
    if not re.match(
        r"(large_)?binary|struct<(path: \w+, )?bytes: (large_)?binary", str(field.type)
    ):
        return False
    with _named_if_damaged(path):
        first = next((content for content, _ in _cells(stored, field.name) if content), b"")
    return len(first) > 255 or 0 in first


def _extracted(stored: Any, column: str, path: Path) -> list[str]:
    """Images become files, so that they are never all in memory."""

    def write(folder: Path) -> None:
        require_room, size = room_check(path, folder), 0
        for row, (content, name) in enumerate(_cells(stored, column), 1):
            require_room(row, size := size + len(content or b""))
            plain = re.sub(r"[^\w.-]", "_", name.rpartition("/")[2], flags=re.ASCII)[-100:]
            (folder / f"{row:07}-{plain}").write_bytes(content or b"")

    return sorted(map(str, cached_folder(path, write, column).iterdir()))
