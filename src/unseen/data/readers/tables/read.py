"""From a table's columns to images, labels and domains."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image

from unseen.data.images.sequences import MemoryImages
from unseen.data.names import column_text
from unseen.data.other_formats import format_advice
from unseen.data.readers.folder_names import is_training_name, split_named, splits_of_files
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.choose import (
    choose,
    filled_template,
    holds_marks,
    marking_columns,
    no_column,
)
from unseen.data.readers.tables.delimited import read_delimited
from unseen.data.readers.tables.find_files import Places, locate
from unseen.data.readers.tables.parquet import read_parquet
from unseen.data.readers.tables.records import read_json
from unseen.data.readers.tables.table import FOLDER, ROLES, Columns, NoLabels, Table
from unseen.data.readers.targets.labels import sets_from_columns, sets_from_lists
from unseen.data.readers.text import DELIMITED, JSON, LISTS, PARQUET, WORKBOOKS, content_suffix
from unseen.support.errors import UserError, listing
from unseen.support.progress import waiting

_OVERLONG = "long_row", "it has more cells than the header; quote values that hold the separator"


@waiting("Reading the table")
def read_table(path: Path, columns: Columns) -> Table:
    suffix = content_suffix(path)
    if suffix in JSON:
        return read_json(path, columns)
    if suffix in PARQUET:
        return read_parquet(path)
    if suffix in WORKBOOKS:
        from unseen.data.readers.tables.workbook import read_workbook

        return read_workbook(path, columns)
    if suffix in (*DELIMITED, *LISTS):
        return read_delimited(path, columns)
    way_out = format_advice([path.name]) or (
        "Give a folder of images, a zip or tar archive, a table (CSV, TSV, xlsx, Parquet, JSON, "
        "JSON Lines) or a benchmark's name."
    )
    raise UserError(f"{path} cannot be read as a data set. {way_out}")


def list_table(table: Table, columns: Columns, name: str, places: Places) -> Listing:
    """Names that are not in the header are left for `prepare`, which knows other columns."""
    if not table.lines:
        raise NoLabels(f"{table.name} has no rows. It needs one for each image.")
    found = Listing.unlabelled(name, [""] * len(table.lines), lines=list(table.lines))
    found.problems, found.faults = list(table.problems), dict.fromkeys(table.overlong, _OVERLONG)
    found.is_plain_text = content_suffix(table.name) in (*DELIMITED, *LISTS)
    forgiven = () if columns.needs_labels else (UserError,)
    chosen: dict[str, int | None] = {"label": None, "domain": None}
    for role in chosen:
        with suppress(*forgiven):
            chosen[role] = choose(table, columns, role)
    chosen["path"] = _path_column(table, columns)
    found.roles = {table.header[at]: role for role, at in chosen.items() if at is not None}
    with suppress(*forgiven):
        _read_labels(found, table, columns, chosen)
    with suppress(*forgiven):
        if (at := chosen["domain"]) is not None:
            found.domains = _flat_text(table, at)
    if columns.needs_labels:
        titles = {role: [repr(t) for t, r in found.roles.items() if r == role] for role in ROLES}
        choices = (f"{role} = {listing(names, 30)}" for role, names in titles.items() if names)
        found.notes.append(f"Columns of {Path(table.name).name}: {', '.join(choices)}.")
    _add_images(found, table, columns, chosen["path"], places)
    if found.images is None and not found.keeps_order:
        # Whoever lists an image in train.csv means it to train, wherever it lies.
        if is_training_name(named := split_named([places.table.name] if places.table else [])):
            found.splits = [named] * len(found.paths)
        else:
            found.splits = splits_of_files(found.paths, found.labels)
    return found


def _read_labels(
    found: Listing, table: Table, columns: Columns, chosen: dict[str, int | None]
) -> None:
    at = chosen["label"]
    if at is not None:
        found.labels = _flat_text(table, at)
        if columns.target != "labels":
            return
        declared = table.label_sets if table.header[at] == "label" else None
        found.label_sets = declared or sets_from_lists(table.column(at))
        if found.label_sets or not holds_marks(table, at):
            return
    elif columns.label == FOLDER:
        return
    marking = [at] if at is not None else marking_columns(table, columns, set(chosen.values()))
    if not marking:
        raise no_column(table, "label")
    cells = {table.header[at]: column_text(table.column(at)) for at in marking}
    if len(cells) < len(set(marking)):
        raise UserError(f"In {table.name}, two labels' columns have one name. Rename one.")
    sets = sets_from_columns(cells, table.header)
    found.labels, found.label_sets = [", ".join(each.present) for each in sets], list(sets)
    found.roles |= dict.fromkeys(cells, "label")


def _path_column(table: Table, columns: Columns) -> int | None:
    at = None if columns.template else choose(table, columns, "path")
    if at is None and not columns.template:
        raise no_column(table, "path")
    return at


def _add_images(
    found: Listing, table: Table, columns: Columns, at: int | None, places: Places
) -> None:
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


def _first(values: Sequence[Any]) -> Any:
    return next((value for value in values if value is not None), "")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | set):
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
