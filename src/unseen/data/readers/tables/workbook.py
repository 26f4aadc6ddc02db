"""Excel workbooks, read as their cells are shown."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries

from unseen.data.dataset import Problem
from unseen.data.names import cell_text
from unseen.data.readers.tables.grid import HEADER_WITHIN, Row, best_header, filled_rows, grid_table
from unseen.data.readers.tables.table import Columns, Table, candidates
from unseen.data.readers.text import require_size
from unseen.support.errors import UserError, listing

_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_workbook(path: Path, columns: Columns) -> Table:
    try:
        with zipfile.ZipFile(path) as parts:
            require_size(path, sum(part.file_size for part in parts.infolist()))
        with path.open("rb") as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
            reader = ExcelReader(stream, read_only=True, data_only=True)
            reader.read()
            return _best_sheets(reader, path, columns)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise UserError(
            f"Cannot read the workbook {path} ({error}). "
            "Save it again as .xlsx without a password, or as CSV."
        ) from error


def _best_sheets(reader: Any, path: Path, columns: Columns) -> Table:
    scores = {}
    for sheet in (sheet for sheet in reader.wb.worksheets if sheet.sheet_state == "visible"):
        top = list(islice(filled_rows(_rows(reader, sheet.title)), HEADER_WITHIN))
        (recognised, width), at = best_header(top, columns)
        scores[sheet.title] = (recognised * (len(top) > at + 1), width > 1)
    best = max(scores.values())
    titles = [title for title, score in scores.items() if score == best]
    tables: dict[str, Table] = {}
    listed: set[str] = set()
    for title in titles if best[0] else titles[:1]:
        table = grid_table(str(path), _rows(reader, title), columns)
        images = set(table.column([*candidates("path", table.header), 0][0])) - {""}
        # Sites or splits have a sheet each. A sheet that repeats images is another version.
        if not tables or (table.header == tables[titles[0]].header and listed.isdisjoint(images)):
            tables[title] = table
            listed |= images
    problems = []
    if others := [title for title in titles if title not in tables]:
        message = (
            f"In {path}, {listing(map(repr, others))} has other columns than {titles[0]!r} or "
            "repeats its images, and is not read. To read it, move it to the front."
        )
        problems.append(Problem("other_sheets", str(path), message))
    header = tables[titles[0]].header

    def column(at: int) -> list[str]:
        if at == len(header):
            return [title for title, table in tables.items() for _ in table.lines]
        return [cell for table in tables.values() for cell in table.column(at)]

    # A workbook's cells cannot shift, so those beyond the header are only remarks, and no fault.
    lines = [line for table in tables.values() for line in table.lines]
    further = ["sheet"] * (len(tables) > 1)
    return Table(str(path), header + further, column, lines, problems=problems)


def _rows(reader: Any, title: str) -> Iterator[Row]:
    """A value merged downwards belongs to each of its rows."""
    # A sheet that is streamed does not tell what is merged.
    part = next(link.target for sheet, link in reader.parser.find_sheets() if sheet.name == title)
    merged = _MERGED.findall(reader.archive.read(part))
    sheet, blocks = reader.wb[title], [range_boundaries(block.decode()) for block in merged]
    last_lines = {(top, left - 1): bottom for left, top, _, bottom in blocks}
    carried: dict[int, tuple[int, str]] = {}
    sheet.reset_dimensions()  # Some programs state the wrong extent.
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if shown := {at: _shown(cell) for at, cell in enumerate(cells) if cell.value is not None}:
            shown |= {at: text for at, (last, text) in carried.items() if line <= last}
            for at in shown:
                if (line, at) in last_lines:
                    carried[at] = last_lines[line, at], shown[at]
            yield line, [shown.get(at, "") for at in range(max(shown) + 1)]


def _shown(cell: Any) -> str:
    text = cell_text(cell.value)
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))
    return text
