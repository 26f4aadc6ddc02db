"""JSON and JSON Lines: records, columns, COCO, or paths nested under domain and class."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unseen.data.dataset import left_out
from unseen.data.names import cell_text, column_text
from unseen.data.readers.listing import LabelSet
from unseen.data.readers.tables.grid import grid_table
from unseen.data.readers.tables.table import Columns, NoLabels, Table
from unseen.data.readers.text import read_text, require_rows
from unseen.support.errors import UserError

_RECORD = '{"path": ..., "label": ..., "domain": ...}'
_RECORD_A_LINE = re.compile(r"\s*\{.*\}\s*\n\s*\{")


def read_json(path: Path, columns: Columns) -> Table:
    name, text = str(path), read_text(path, columns.encoding, row_mark=b"{")
    if not _RECORD_A_LINE.match(text):  # By content, as many programs call JSON Lines `.json`.
        return _table_in(_parsed(text, name), name, columns)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    records = [_parsed(line, name, number) for number, line in lines.items()]
    return records_table(name, records, list(lines))


def records_table(name: str, records: Sequence[Any], lines: Sequence[int]) -> Table:
    """Records whose keys may be missing."""
    require_rows(name, len(records))
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise NoLabels(f"Row {line} of {name} is not a record. Write each image as {_RECORD}.")
    keys = list(dict.fromkeys(key for record in records for key in record))
    return Table(name, keys, lambda at: [record.get(keys[at]) for record in records], lines)


def _table_in(content: Any, name: str, columns: Columns) -> Table:
    match content:
        case {"images": list(images), "annotations": list(notes), "categories": list(kinds)}:
            return _coco(name, images, notes, kinds)
        case [{"data": dict(), "annotations": list()}, *_]:
            raise UserError(
                f"{name} is Label Studio's nested export, which is not read. Export the project "
                "as CSV or JSON-MIN, and name the column of choices with --label-column."
            )
        case [list(), *_] if all(isinstance(row, list) for row in content):
            rows = ([str("" if cell is None else cell) for cell in row] for row in content)
            return grid_table(name, enumerate(rows, 1), columns)
        case list():
            return records_table(name, content, range(1, len(content) + 1))
        case {"columns": list(header), "data": list(rows)}:
            return _table_in([header, *rows], name, columns)
        case dict() if columns.recognised(list(content)) > 1:
            return _table_in(_as_records(content), name, columns)
        case dict():
            wrapped = [value for value in content.values() if _is_list_of(value, dict) and value]
            if len(wrapped) == 1:
                return _table_in(wrapped[0], name, columns)
            if records := _nested(content):
                return _table_in(records, name, columns)
    raise NoLabels(
        f"{name} has a layout that cannot be read. Write it as {{domain: {{class: [paths]}}}}, "
        f"or as a list of records like {_RECORD}."
    )


def _coco(name: str, images: list[Any], notes: list[Any], kinds: list[Any]) -> Table:
    """COCO and COCO Camera Traps. An image's label lists the categories annotated in it."""
    try:
        classes = {kind["id"]: kind["name"] for kind in kinds}
        if not all(classes.values()):
            raise KeyError("name")
        labels: dict[Any, set[str]] = {image["id"]: set() for image in images}
        orphans = [str(note["image_id"]) for note in notes if note["image_id"] not in labels]
        for note in notes:
            labels.get(note["image_id"], set()).add(classes[note["category_id"]])
        records = [image | {"label": sorted(labels[image["id"]])} for image in images]
    except (KeyError, TypeError) as error:
        raise UserError(
            f"{name} is COCO, but an entry lacks, or refers to an unknown, {error}. Mend it."
        ) from error
    if len(labels) < len(images):
        raise UserError(f"{name} is COCO, but some of its images share an id. Give each its own.")
    table = records_table(f"{name} (COCO)", records if notes else images, range(1, len(images) + 1))
    # Another site's file may have other categories, of which this one then says nothing.
    known = frozenset(map(cell_text, classes.values()))
    sets = [LabelSet(tuple(column_text(record["label"])), known) for record in records]
    table = replace(table, label_sets=list(sets) if notes else None)
    why = "as they annotate an image that is not listed"
    table.problems.extend(left_out("unused_rows", orphans, why, unit="annotation"))
    return table


def _as_records(content: dict[str, Any]) -> list[dict[str, Any]]:
    """One record, or columns given as lists or by row name."""
    if not all(isinstance(column, list | dict) for column in content.values()):
        return [content]
    records: dict[Any, dict[str, Any]] = {}
    for key, column in content.items():
        for row, value in column.items() if isinstance(column, dict) else enumerate(column):
            records.setdefault(row, {})[key] = value
    return list(records.values())


def _nested(content: dict[str, Any]) -> list[dict[str, str]]:
    if all(_is_list_of(paths, str) for paths in content.values()):
        return [{"path": p, "label": label} for label, paths in content.items() for p in paths]
    records = []
    for domain, classes in content.items():
        if not isinstance(classes, dict) or not all(_is_list_of(v, str) for v in classes.values()):
            return []
        records += [{**record, "domain": domain} for record in _nested(classes)]
    return records


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _parsed(text: str, name: str, line: int = 1) -> Any:
    """Numbers stay as they were written, so that 1.10 is not 1.1."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{name} is not valid JSON at line {line + error.lineno - 1}, column {error.colno}: "
            f"{error.msg}. Mend it there."
        ) from error
    except KeyError as error:
        raise UserError(f"An object in {name} has the key {error} twice. Keep one.") from None
    except RecursionError:
        raise UserError(f"{name} is nested too deeply to list images.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if content.setdefault(key, value) not in [value]:
            raise KeyError(key)
    return content
