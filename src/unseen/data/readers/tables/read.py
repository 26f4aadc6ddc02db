"""From a table's columns to images, labels and domains."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from unseen.data.images.sequences import MemoryImages
from unseen.data.names import column_text
from unseen.data.other_formats import format_advice
from unseen.data.readers.listing import ONE_DOMAIN, Listing
from unseen.data.readers.tables.choose import (
    choose,
    filled_template,
    marked_classes,
    no_column,
    one_hot_columns,
)
from unseen.data.readers.tables.delimited import read_delimited
from unseen.data.readers.tables.find_files import Places, locate
from unseen.data.readers.tables.parquet import read_parquet
from unseen.data.readers.tables.records import read_json
from unseen.data.readers.tables.table import FOLDER, Columns, NoLabels, Table
from unseen.data.readers.text import JSON, PARQUET, WORKBOOKS, content_suffix, is_table
from unseen.support.errors import UserError, listing

_OVERLONG = "long_row", "it has more cells than the header; quote values that hold the separator"


def read_table(path: Path, columns: Columns) -> Table:
    suffix = content_suffix(path)
    if suffix in JSON:
        return read_json(path, columns)
    if suffix in PARQUET:
        return read_parquet(path)
    if suffix in WORKBOOKS:
        from unseen.data.readers.tables.workbook import read_workbook

        return read_workbook(path, columns)
    if is_table(path) or suffix == ".txt":
        return read_delimited(path, columns)
    way_out = format_advice([path.name]) or (
        "Give a folder of images, a zip or tar archive, a table (CSV, TSV, xlsx, Parquet, JSON, "
        "JSON Lines) or a benchmark's name."
    )
    raise UserError(f"{path} cannot be read as a data set. {way_out}")


def list_table(table: Table, columns: Columns, name: str, places: Places) -> Listing:
    """Names that are not in the header are left for `shaping`, which knows other columns."""
    found = _listing(table, name)
    chosen = {role: choose(table, columns, role) for role in ("label", "domain")}
    chosen["path"] = _path_column(table, columns)
    shown = {role: repr(table.header[at]) for role, at in chosen.items() if at is not None}
    found.roles = {table.header[at]: role for role, at in chosen.items() if at is not None}
    if (at := chosen["label"]) is not None:
        found.labels = _flat_text(table, at)
    elif columns.label == FOLDER:
        found.labels = [""] * len(table.lines)
    elif marks := one_hot_columns(table, columns, set(chosen.values())):
        found.labels = marked_classes(table, marks)
        found.roles |= {table.header[at]: "label" for at in marks}
        shown["label"] = f"the one-hot columns {listing(repr(table.header[at]) for at in marks)}"
    else:
        raise no_column(table, "label")
    choices = (f"{role} = {shown[role]}" for role in ("path", "label", "domain") if role in shown)
    found.notes.append(f"Columns of {Path(table.name).name}: {', '.join(choices)}.")
    if (at := chosen["domain"]) is not None:
        found.domains = _flat_text(table, at)
    return _with_images(found, table, columns, chosen["path"], places)


def list_unlabelled(table: Table, columns: Columns, places: Places) -> Listing:
    """Only the images, and the columns beside them."""
    found = _listing(table, table.name)
    return _with_images(found, table, columns, _path_column(table, columns), places)


def _listing(table: Table, name: str) -> Listing:
    if not table.lines:
        raise NoLabels(f"{table.name} has no rows. It needs one for each image.")
    found = Listing(name, domains=[ONE_DOMAIN] * len(table.lines), lines=list(table.lines))
    found.problems, found.faults = list(table.problems), dict.fromkeys(table.overlong, _OVERLONG)
    return found


def _path_column(table: Table, columns: Columns) -> int | None:
    at = None if columns.template else choose(table, columns, "path")
    if at is None and not columns.template:
        raise no_column(table, "path")
    return at


def _with_images(
    found: Listing, table: Table, columns: Columns, at: int | None, places: Places
) -> Listing:
    for position, title in enumerate(table.header):
        if title and position not in table.pictures and _is_plain(_first(table.column(position))):
            found.columns[title] = column_text(table.column(position))
    pictures = filled_template(table, columns.template or "") if at is None else table.column(at)
    first = _first(pictures)
    if at in table.pictures:
        found.paths, found.keeps_order = list(pictures), True
    elif isinstance(first, str | os.PathLike | int | float) or type(first).__name__ == "NAType":
        locate(found, column_text(pictures), places)
    elif isinstance(first, dict) and not first.keys() >= {"bytes", "path"}:
        raise _nested(table, at or 0)
    else:
        found.paths = [f"image {row}" for row in range(len(pictures))]
        found.images = MemoryImages(pictures)
    return found


def _first(values: Sequence[Any]) -> Any:
    return next((value for value in values if value is not None), "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str | int | float) for item in value)
    is_long = isinstance(value, bytes) and len(value) > 60  # than any name
    return not (isinstance(value, dict | Image.Image) or is_long or getattr(value, "ndim", 0) > 1)


def _flat_text(table: Table, at: int) -> list[str]:
    values = table.column(at)
    if not all(isinstance(value, str) or _is_plain(value) for value in values):
        raise _nested(table, at)
    return column_text(values)


def _nested(table: Table, at: int) -> UserError:
    return UserError(
        f"In {table.name}, the column {table.header[at]!r} holds nested records, not one value "
        "for each image. Export the labels as a flat table, such as CSV."
    )
