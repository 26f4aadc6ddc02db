"""A comparison's files: `results.csv` and `report.html`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from unseen.report.comparison import COLUMNS, Comparison
from unseen.report.page import comparison_page
from unseen.report.train_command import write_rename_file
from unseen.support.files import atomic, write_rows, write_text

RESULTS = "results.csv"
PAGE = "report.html"


def write_report(comparison: Comparison, out: Path) -> None:
    write_csv(out / RESULTS, [COLUMNS, *comparison.records()])
    for table in comparison.standings:
        write_rename_file(table.best.runs[0])
    write_text(out / PAGE, comparison_page(comparison))


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        write_rows(stream, rows)
