"""A comparison's files: `results.csv`, and `report.html` with no script and nothing to fetch."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from unseen.report.comparison import COLUMNS, Comparison
from unseen.report.curves import charts_of
from unseen.report.mistakes import Picture, errors_of, pictures_of
from unseen.report.ranking import Ranking
from unseen.report.tables import counted, grids_of
from unseen.report.train_command import train_command, write_rename_file
from unseen.report.verdict import chance_level, verdict_of
from unseen.support.files import write_csv, write_text
from unseen.support.tables import percent, points
from unseen.support.version import __version__

RESULTS = "results.csv"
PAGE = "report.html"
_PICTURE_BUDGET = 6_000_000


def write_report(comparison: Comparison, out: Path) -> None:
    write_csv(out / RESULTS, [COLUMNS, *comparison.table.replace({np.nan: None}).to_numpy()])
    for table in comparison.rankings:
        write_rename_file(table.best.runs[0])
    write_text(out / PAGE, comparison_page(comparison))


def comparison_page(comparison: Comparison) -> str:
    tables = sorted(comparison.rankings, key=lambda table: table is not comparison.leading)
    return fill_page(
        "comparison.html",
        title=tables[0].record.data.name,
        sections=[_section(table, _PICTURE_BUDGET // len(tables)) for table in tables],
        omissions=comparison.omissions(),
    )


def fill_page(template: str, **content: Any) -> str:
    pages = Environment(
        loader=PackageLoader("unseen.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, points=points, counted=counted)
    return pages.get_template(template).render(version=__version__, **content)


def _section(ranking: Ranking, budget: int) -> dict[str, Any]:
    pictures, unshown = _pictures(ranking, budget)
    ends = [abs(end) for g in ranking.gains.values() for end in (g.interval.low, g.interval.high)]
    commonest = max(ranking.class_counts.values()) / ranking.class_counts.total()
    return {
        "ranking": ranking,
        "verdict": verdict_of(ranking),
        "chance": commonest if ranking.balanced else chance_level(ranking),
        "command": train_command(ranking.best.runs[0]),
        "grids": grids_of(ranking),
        "reach": max([*ends, 0.001]),
        "errors": errors_of(ranking.best),
        "curves": [(row, charts) for row in ranking.rows if (charts := charts_of(row))],
        "pictures": pictures,
        "unshown": unshown,
        "analysis": _analysis_command(ranking),
    }


def _analysis_command(ranking: Ranking) -> str | None:
    """POEM's pictures take time to make, so a comparison has none until they are asked for."""
    runs = [run for row in ranking.rows for run in row.runs if "poem" in run.record.methods]
    if not runs or any((run.folder / "analysis.json").exists() for run in runs):
        return None
    return shlex.join(["unseen", "analyze", str(runs[0].folder)])


def _pictures(ranking: Ranking, budget: int) -> tuple[list[Picture], int]:
    """The pictures that fit in `budget` bytes, and how many did not."""
    shown, unshown = [], 0
    for row in sorted(ranking.rows, key=lambda row: row is not ranking.best):
        for picture in pictures_of(row):
            if len(picture.source) <= budget:
                budget -= len(picture.source)
                shown.append(picture)
            else:
                unshown += 1
    return shown, unshown
