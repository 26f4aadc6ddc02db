"""Which of a table's columns hold the images, the labels and the domains."""

import os
import re
from collections.abc import Iterator
from itertools import groupby, islice

from unseen.data.names import cell_text, column_text, header_key
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.tables.table import Columns, NoLabels, Table, candidates, rivals
from unseen.data.readers.targets.labels import mark_of
from unseen.support.errors import UserError, listing, unknown_name

_ONE_HOT = {"1", "1.0", "true", "0", "0.0", "false", ""}
_ENDS_IN_X = re.compile(r"(?i)(^|[\W_])x\W*$")
_SAYS_SPLIT = re.compile(r"(is|in|for)(train|test|val).*")
_FIELD = re.compile(r"\{([^{}:]+)(?::0(\d\d?)d?)?\}")


def named_column(table: Table, name: str) -> int | None:
    exact = [at for at, title in enumerate(table.header) if title == name]
    near = [at for at, title in enumerate(table.header) if header_key(title) == header_key(name)]
    matches = _distinct(table, exact or near)
    if len(matches) > 1:
        raise UserError(f"{table.name} has several columns called {name!r}. Rename all but one.")
    return matches[0] if matches else None


def required_column(table: Table, name: str) -> int:
    if (at := named_column(table, name)) is None:
        unknown = unknown_name("column", name, filter(None, table.header))
        raise NoLabels(f"In {table.name}: {unknown}")
    return at


def choose(table: Table, columns: Columns, role: str) -> int | None:
    """The column that the user named or, failing that, the only one that fits."""
    if (name := getattr(columns, role)) is not None:
        return required_column(table, name) if role == "path" else named_column(table, name)
    taken = {named_column(table, name) for name in columns.named}
    free = ["" if at in taken else title for at, title in enumerate(table.header)]
    matches = _distinct(table, candidates(role, free, columns.target))
    if role == "path" and not matches:
        matches = [at for at, title in enumerate(free) if title and _names_images(table, at)]
    if len(matches) == 1:
        matches += [
            at for at in rivals(role, free, matches[0]) if not _alike(table, matches[0], at)
        ]
    if len(matches) > 1:
        raise UserError(
            f"In {table.name}, the {role} could be any of the columns "
            f"{listing(repr(table.header[at]) for at in matches)}. Choose one with --{role}-column."
        )
    if matches and header_key(free[matches[0]]) == "y" and any(map(_ENDS_IN_X.search, free)):
        raise UserError(
            f"In {table.name}, 'y' beside 'x' may be a coordinate. Its columns are "
            f"{_titles(table)}. Name the label with --label-column."
        )
    return matches[0] if matches else None


def no_column(table: Table, role: str) -> NoLabels:
    way_out = f"Name the right one with --{role}-column"
    if role == "path":
        way_out += ", or build paths from columns, as in --path-template 'tiles/{slide}_{x}.png'"
    elif len(flags := [table.header[at] for at in _marked(table, set())]) > 1:
        way_out += (
            f". If there is a column for each class (one-hot), list them, as in --label-column "
            f"'{','.join(flags[:30])}'. If an image can have several, or none, add --target labels"
        )
    return NoLabels(
        f"{table.name} has no column with a usual name for the {role}. Its columns are "
        f"{_titles(table)}. {way_out}."
    )


def marking_columns(table: Table, columns: Columns, used: set[int | None]) -> list[int]:
    """A column for each class or label: as listed, or the one run of columns that fits."""
    if columns.label is not None:
        return [required_column(table, name) for name in columns.labels]
    used = used | {named_column(table, name) for name in columns.named}
    if columns.target == "labels":
        flags = _marked(table, used)
        between = set(range(min(flags, default=0), max(flags, default=0))) - set(flags)
        return [] if any(any(_texts(table, at)) for at in between) else flags
    flags = [
        at for at in _titled(table, used) if all(t.lower() in _ONE_HOT for t in _texts(table, at))
    ]
    runs = [[at for _, at in run] for _, run in groupby(enumerate(flags), lambda p: p[1] - p[0])]
    runs = [run for run in runs if len(run) > 1 and _has_one_mark_a_row(table, run)]
    # Two columns, such as male and female, are no proof where another column could be the label.
    others = set(_titled(table, used)) - set(flags)
    return runs[0] if len(runs) == 1 and (len(runs[0]) > 2 or not others) else []


def holds_marks(table: Table, at: int) -> bool:
    """Whether every cell says yes, no or unknown, and not all are empty."""
    return all(map(mark_of, _texts(table, at))) and any(_texts(table, at))


def filled_template(table: Table, template: str) -> list[str]:
    """`{column}` is that cell and `{column:03}` pads it with zeros. Nothing is evaluated."""
    fields = {
        m[1]: column_text(table.column(required_column(table, m[1])))
        for m in _FIELD.finditer(template)
    }
    if not fields:
        raise UserError(f"--path-template {template!r} names no column. Write one as {{name}}.")

    def path(row: int) -> str:
        return _FIELD.sub(lambda field: fields[field[1]][row].zfill(int(field[2] or 0)), template)

    return list(map(path, range(len(table.lines))))


def _titled(table: Table, used: set[int | None]) -> list[int]:
    return [
        at for at, title in enumerate(table.header) if title and at not in used | table.pictures
    ]


def _marked(table: Table, used: set[int | None]) -> list[int]:
    free = (
        at for at in _titled(table, used) if not _SAYS_SPLIT.match(header_key(table.header[at]))
    )
    # A slip in one cell must be named, and not hide the whole column.
    filled = ((at, list(filter(None, _texts(table, at)))) for at in free)
    return [at for at, cells in filled if 2 * sum(map(bool, map(mark_of, cells))) > len(cells)]


def _texts(table: Table, at: int) -> Iterator[str]:
    return map(cell_text, table.column(at))


def _has_one_mark_a_row(table: Table, run: list[int]) -> bool:
    """But for a few rows, which are then reported as having no label or several."""
    rows = zip(*(map(mark_of, _texts(table, at)) for at in run), strict=True)
    return sum(row.count("yes") == 1 for row in rows) >= 0.95 * len(table.lines)


def _titles(table: Table) -> str:
    return listing(map(repr, filter(None, table.header)), 30)


def _distinct(table: Table, matches: list[int]) -> list[int]:
    """Without the columns that repeat the first one's name and values."""
    return matches[:1] + [
        at
        for at in matches[1:]
        if table.header[at] != table.header[matches[0]]
        or column_text(table.column(at)) != column_text(table.column(matches[0]))
    ]


def _alike(table: Table, first: int, second: int) -> bool:
    """Whether they divide the rows in the same way, as a name and its number do."""
    pairs = set(zip(*(column_text(table.column(at)) for at in (first, second)), strict=True))
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def _names_images(table: Table, at: int) -> bool:
    cells = (value for value in islice(table.column(at), 5) if isinstance(value, str | os.PathLike))
    return any(cell_text(cell).lower().endswith(IMAGE_SUFFIXES) for cell in cells)
