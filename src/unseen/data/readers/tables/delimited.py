"""CSV and TSV, whatever the separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from unseen.data.readers.tables.grid import HEADER_WITHIN, Row, best_header, filled_rows, grid_table
from unseen.data.readers.tables.table import Columns, Table
from unseen.data.readers.text import MAX_TABLE_BYTES, read_text
from unseen.support.errors import UserError

_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 100_000
_WAY_OUT = "Close or double the quote, or save the table again from a spreadsheet."


def read_delimited(path: Path, columns: Columns) -> Table:
    text = read_text(path, columns.encoding)
    csv.field_size_limit(MAX_TABLE_BYTES)

    def header_fit(separator: str) -> tuple[int, bool, int]:
        rows = csv.reader(io.StringIO(text[:_SAMPLE_CHARACTERS]), delimiter=separator)
        top = list(islice(filled_rows(enumerate(rows)), HEADER_WITHIN))
        (recognised, width), _ = best_header(top, columns)
        # Spaces split any title into words, so they must earn their place.
        return (recognised * (width > 1), separator != " ", width)

    separator = max(_SEPARATORS, key=header_fit)
    rows = list(_rows(text, separator, path))
    _refuse_swallowed_rows(rows, separator, path)
    return grid_table(str(path), rows, columns)


def _rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    unpadded = re.sub(rf'" +(?=[{separator.strip()}\n])', '"', text)
    rows = csv.reader(
        io.StringIO(unpadded), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = 0
    try:
        for line, cells in enumerate(rows, 1):
            yield line, cells
    except csv.Error as error:
        cause = "is never closed" if "end of data" in str(error) else f"is misplaced ({error})"
        raise UserError(f"A quote in row {line + 1} of {path} {cause}. {_WAY_OUT}") from error


def _refuse_swallowed_rows(rows: list[Row], separator: str, path: Path) -> None:
    """Two stray quotes, such as ditto marks, make valid CSV in which one cell holds other rows."""
    tall = [(line, cells, cell) for line, cells in rows for cell in cells if "\n" in cell]
    known = {pair for _, cells in rows for pair in enumerate(cells) if pair[1]} if tall else set()
    for line, cells, cell in tall:
        is_as_wide = cell.count(separator) >= (len(cells) - 1) * cell.count("\n")
        second_line = enumerate(map(str.strip, cell.split("\n")[1].split(separator)))
        if is_as_wide and (cell.startswith(("\n", separator)) or known.intersection(second_line)):
            raise UserError(
                f"A quote in row {line} of {path} is never closed in that row, and takes in the "
                f"rows below it. {_WAY_OUT}"
            )
