"""JSON and JSON Lines: records, columns, or paths nested under domain and class."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unseen.data.readers.tables.grid import grid_table
from unseen.data.readers.tables.table import Columns, Table, header_key, require_rows
from unseen.data.readers.text import read_text
from unseen.support.errors import UserError

_BETWEEN_VALUES = re.compile(r"(?:[\s,\x1e]+|(?:#|//).*)*")
_TEXT_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+")|,(?=\s*[]}])')


def read_json(path: Path, columns: Columns) -> Table:
    name = str(path)
    text = read_text(path)
    if re.search(r",\s*[]}]", text):  # A comma after the last item, as editing by hand leaves.
        text = _TEXT_OR_LAST_COMMA.sub(lambda found: found[1] or " ", text)
    values, lines = _json_values(text, name)
    if not values:
        raise UserError(f"{name} is empty. It needs a record for each image.")
    if len(values) > 1:
        return records_table(name, values, lines)
    return _table_in(values[0], name, columns)


def records_table(name: str, records: Sequence[Any], lines: Sequence[int]) -> Table:
    """Records whose keys may be missing, or spelled in several ways."""
    require_rows(name, len(records))
    spellings: dict[str, None] = {}
    for line, record in zip(lines, records, strict=True):
        if not isinstance(record, dict):
            raise UserError(
                f"Row {line} of {name} is not a record. Write each image as "
                '{"path": ..., "label": ..., "domain": ...}.'
            )
        spellings.update(dict.fromkeys(record))
    alike: dict[str, list[str]] = {}
    for spelling in spellings:
        alike.setdefault(header_key(spelling), []).append(spelling)
    keys = []
    for group in alike.values():
        together = len(group) > 1 and any(len(r.keys() & group) > 1 for r in records)
        keys += [[key] for key in group] if together else [group]

    def column(at: int) -> list[Any]:
        return [next((row[key] for key in keys[at] if key in row), None) for row in records]

    return Table(name, [group[0] for group in keys], column, lines)


def _table_in(content: Any, name: str, columns: Columns) -> Table:
    match content:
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
    raise UserError(
        f"{name} has a layout that cannot be read. Write it as {{domain: {{class: [paths]}}}}, "
        'or as a list of records like {"path": ..., "label": ..., "domain": ...}.'
    )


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


def _json_values(text: str, name: str) -> tuple[list[Any], list[int]]:
    """Each top-level value with its line, so that JSON and JSON Lines are read alike."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content: dict[str, Any] = {}
        for key, value in pairs:
            if content.setdefault(key, value) != value:
                raise UserError(
                    f"An object near line {line} of {name} has the key {key!r} twice. Keep one."
                )
        return content

    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda _: None,
        object_pairs_hook=without_repeats,
        strict=False,
    )
    values: list[Any] = []
    lines: list[int] = []
    start = end = 0
    line = 1
    while True:
        gap = _BETWEEN_VALUES.match(text, end)
        previous, start = start, gap.end() if gap else end
        if start == len(text):
            return values, lines
        line += text.count("\n", previous, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            hint = " Write each backslash in a path twice, or as /." * ("escape" in error.msg)
            raise UserError(
                f"{name} is not valid JSON at line {error.lineno}, column {error.colno}: "
                f"{error.msg}.{hint or ' Mend that line.'}"
            ) from error
        except RecursionError:
            raise UserError(f"{name} is nested too deeply to list images.") from None
        values.append(value)
        lines.append(line)
        require_rows(name, len(values))
