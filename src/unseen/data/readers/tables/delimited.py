"""CSV and TSV, whatever the separator."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from unseen.data.readers.tables.grid import HEADER_WITHIN, Row, best_header, filled_rows, grid_table
from unseen.data.readers.tables.table import Columns, Table
from unseen.data.readers.text import read_text
from unseen.support.errors import UserError

_SEPARATORS = ",;\t| "
_SAMPLE_CHARACTERS = 100_000
_SWALLOWED_ROW = re.compile(r"\n.*\.(jpe?g|png|tiff?|bmp|webp|dcm)\b", re.IGNORECASE)


def read_delimited(path: Path, columns: Columns) -> Table:
    text = read_text(path)
    sample = text[:_SAMPLE_CHARACTERS]

    def fit(separator: str) -> tuple[int, bool, int]:
        rows = filled_rows(enumerate(_reader(sample, separator)))
        (recognised, width), _ = best_header(list(islice(rows, HEADER_WITHIN)), columns)
        # Spaces split any title into words, so they must earn their place.
        return (recognised * (width > 1), separator != " ", width)

    declared = re.match(r'"?sep=(.)', text)
    separator = declared[1] if declared else max(_SEPARATORS, key=fit)
    return grid_table(str(path), _rows(text, separator, path), columns)


def _reader(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    line = 0
    way_out = "Close the quote, or save the table again from a spreadsheet."
    try:
        for line, cells in enumerate(_reader(text, separator), 1):
            if any("\n" in cell and _holds_rows(cell, separator) for cell in cells):
                raise UserError(f"A quote in row {line} of {path} is never closed. {way_out}")
            yield line, cells
    except csv.Error as error:
        raise UserError(f"Cannot read row {line + 1} of {path}: {error}. {way_out}") from error


def _holds_rows(cell: str, separator: str) -> bool:
    swallowed = _SWALLOWED_ROW.search(cell)
    return swallowed is not None and separator in cell[swallowed.start() :]
