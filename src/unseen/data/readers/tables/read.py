"""From a table's columns to images, labels and domains."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from unseen.data.images.sequences import MemoryImages
from unseen.data.names import cell_text, column_text, header_key
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.listing import ONE_DOMAIN, Listing
from unseen.data.readers.tables.delimited import read_delimited
from unseen.data.readers.tables.find_files import locate
from unseen.data.readers.tables.frames import read_parquet
from unseen.data.readers.tables.records import read_json
from unseen.data.readers.tables.table import ROLES, Columns, Table, candidates
from unseen.support.errors import UserError, listing, unknown_name
from unseen.support.progress import log

_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *_JSON, *_WORKBOOKS, *_PARQUET)


def read_table(path: Path, columns: Columns) -> Table:
    suffix = path.suffix.lower()
    if suffix in _JSON:
        return read_json(path, columns)
    if suffix in _PARQUET:
        return read_parquet(path)
    if suffix in _WORKBOOKS:
        from unseen.data.readers.tables.workbook import read_workbook

        return read_workbook(path, columns)
    if suffix in (*TABLE_SUFFIXES, ".txt"):
        return read_delimited(path, columns)
    if suffix in (".xls", ".ods", ".numbers"):
        raise UserError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    raise UserError(
        f"{path} is not a data set. Give a folder of images, a zip or tar archive, "
        "a table (CSV, TSV, xlsx, Parquet, JSON, JSON Lines) or a benchmark's name."
    )


def list_table(
    table: Table, columns: Columns, name: str, folder: Path, image_root: Path | None
) -> Listing:
    """Relative paths start from `image_root`, or else from `folder`."""
    if not table.lines:
        raise UserError(f"{table.name} has no rows. It needs one for each image.")
    chosen = _choose(table, columns)
    shown = ", ".join(f"{role} = {table.header[at]!r}" for role, at in chosen.items())
    log.info("Columns of %s: %s.", Path(table.name).name, shown)

    def text(at: int) -> list[str]:
        return column_text(table.column(at))

    count = len(table.lines)
    found = Listing(name, labels=text(chosen["label"]), problems=list(table.problems))
    found.lines, found.overlong = list(table.lines), table.overlong
    if "domain" in chosen:
        found.domains = text(chosen["domain"])
    else:
        found.domains = [ONE_DOMAIN] * count
        log.info("No column names a domain, so there is one. --domain-column names the column.")
    if columns.group is not None:
        found.groups = text(_named(table, columns.group))
    found.factors = {factor: text(_named(table, factor)) for factor in columns.factors}

    found.columns = _plain_columns(table, skipped=(chosen["path"], chosen["label"]))
    return _with_images(found, table.column(chosen["path"]), folder, image_root)


def list_unlabelled(
    table: Table, columns: Columns, folder: Path, image_root: Path | None
) -> Listing:
    """Only the images and the columns beside them."""
    pictures = table.column(_choose(table, columns, ("path",))["path"])
    found = Listing(table.name, domains=[ONE_DOMAIN] * len(pictures), problems=table.problems)
    found.columns = _plain_columns(table)
    return _with_images(found, pictures, folder, image_root)


def _plain_columns(table: Table, skipped: Sequence[int] = ()) -> dict[str, list[str]]:
    wanted = ((at, title) for at, title in enumerate(table.header) if title and at not in skipped)
    columns = ((title, table.column(at)) for at, title in wanted)
    return {title: column_text(values) for title, values in columns if _is_plain(values)}


def _is_plain(values: Sequence[Any]) -> bool:
    first = next((value for value in values if value is not None), "")
    return not isinstance(first, dict | bytes | Image.Image) and not getattr(first, "ndim", 0)


def _with_images(
    found: Listing, pictures: Sequence[Any], folder: Path, image_root: Path | None
) -> Listing:
    if _holds_paths(pictures):
        found.typed_paths = column_text(pictures)
        found.paths = locate(found.typed_paths, folder, image_root, found.domains)
    else:
        found.paths = [f"image {row}" for row in range(len(pictures))]
        found.images = MemoryImages(pictures)
    return found


def _holds_paths(values: Sequence[Any]) -> bool:
    first = next((value for value in values if value is not None), "")
    is_plain = isinstance(first, str | os.PathLike | int | float)
    return is_plain or type(first).__name__ == "NAType"


def _named(table: Table, name: str) -> int:
    exact = [at for at, title in enumerate(table.header) if title == name]
    near = [at for at, title in enumerate(table.header) if header_key(title) == header_key(name)]
    matches = _distinct(table, exact or near)
    if not matches:
        raise unknown_name("column", name, filter(None, table.header))
    if len(matches) > 1:
        raise UserError(f"{table.name} has several columns called {name!r}. Rename all but one.")
    return matches[0]


def _distinct(table: Table, matches: list[int]) -> list[int]:
    """Without the columns that repeat the first one's name and values."""
    return matches[:1] + [
        at
        for at in matches[1:]
        if table.header[at] != table.header[matches[0]]
        or column_text(table.column(at)) != column_text(table.column(matches[0]))
    ]


def _choose(table: Table, columns: Columns, roles: Sequence[str] = ROLES) -> dict[str, int]:
    taken = {_named(table, name) for name in columns.named}
    free = ["" if at in taken else title for at, title in enumerate(table.header)]
    chosen = {}
    for role in roles:
        if (name := getattr(columns, role)) is not None:
            chosen[role] = _named(table, name)
            continue
        matches = _distinct(table, candidates(role, free))
        if role == "path" and not matches:
            matches = [at for at, title in enumerate(free) if title and _names_images(table, at)]
        if len(matches) > 1:
            raise UserError(
                f"In {table.name}, the {role} could be any of the columns "
                f"{listing(repr(table.header[at]) for at in matches)}. "
                f"Choose one with --{role}-column."
            )
        if matches:
            chosen[role] = matches[0]
        elif role != "domain":
            raise UserError(
                f"{table.name} has no column with a usual name for the {role}. Its columns are "
                f"{listing(map(repr, filter(None, table.header)), 30)}. "
                f"Name the right one with --{role}-column."
            )
    return chosen


def _names_images(table: Table, at: int) -> bool:
    cells = (value for value in islice(table.column(at), 5) if isinstance(value, str | os.PathLike))
    return any(cell_text(cell).lower().endswith(IMAGE_SUFFIXES) for cell in cells)
