"""Rows of cells as people lay them out: with titles, blank rows and margins."""

import re
from collections.abc import Iterable
from itertools import chain, islice

from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.tables.table import Columns, NoLabels, Table
from unseen.data.readers.text import require_rows
from unseen.support.errors import UserError

Row = tuple[int, list[str]]
"""A row's number and its cells."""

HEADER_WITHIN = 50
_GUARDED = re.compile(r"=\"(.*)\"|'([=+@-].*|\d+)", re.DOTALL)


def best_header(rows: list[Row], columns: Columns) -> tuple[tuple[int, int], int]:
    """The score and position of the row that looks most like the header."""
    scores: list[tuple[int, int]] = []
    for _, cells in rows:
        if scores and _names_an_image(cells):
            break
        scores.append((columns.recognised(cells), sum(map(bool, cells))))
    return (max(scores), scores.index(max(scores))) if scores else ((0, 0), 0)


def filled_rows(rows: Iterable[Row]) -> Iterable[Row]:
    for line, cells in rows:
        cells = [_plain(cell) for cell in cells]
        if any(cells):
            yield line, cells


def grid_table(name: str, rows: Iterable[Row], columns: Columns) -> Table:
    remaining = iter(filled_rows(rows))
    top = list(islice(remaining, HEADER_WITHIN))
    if not top:
        raise NoLabels(f"{name} is empty. It needs a header, and a row for each image.")
    _, at = best_header(top, columns)
    header = top[at][1]
    if _names_an_image(header) and len(header) == 1 and not columns.needs_labels:
        at, header = at - 1, ["path"]  # a plain list of files
    if _names_an_image(header):
        raise UserError(
            f"{name} has no header: row {top[at][0]} already names an image. "
            "Add a first row that names the columns, such as path,label,domain."
        )

    # The header comes again where files were joined.
    body = [(line, cells) for line, cells in chain(top[at + 1 :], remaining) if cells != header]
    require_rows(name, len(body))
    # R leaves the header one short when it writes row names.
    if body and all(len(cells) == len(header) + 1 for _, cells in body) and _counts_up(body):
        header = ["", *header]
    return Table(
        name,
        header,
        lambda at: [cells[at] if at < len(cells) else "" for _, cells in body],
        [line for line, _ in body],
        frozenset(row for row, (_, cells) in enumerate(body) if any(cells[len(header) :])),
    )


def _plain(cell: str) -> str:
    """Without the guards that keep a spreadsheet from converting it, as in `="007"`."""
    cell = cell.strip()
    guarded = cell[:1] in "='" and _GUARDED.fullmatch(cell)
    return (guarded[1] or guarded[2] or "") if guarded else cell


def _names_an_image(cells: list[str]) -> bool:
    return any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells)


def _counts_up(body: list[Row]) -> bool:
    firsts = [cells[0] for _, cells in body]
    return all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)
