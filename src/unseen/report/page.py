"""`report.html`, with no script and nothing to fetch."""

import inspect
import shlex
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from unseen.learners.registry import method_class, method_names
from unseen.report.adapting import Adapting
from unseen.report.charts import MOST_LINES, Chart, reliability_chart, roc_chart, training_charts
from unseen.report.comparison import Comparison
from unseen.report.mistakes import Picture, errors_of, pictures_of
from unseen.report.ranking import Ranking
from unseen.report.suspects import suspects_of
from unseen.report.tables import detail_grids, method_grids
from unseen.report.verdict import positive_of, verdict_of
from unseen.report.views import views_of
from unseen.stats.curves import reliability_curve, roc_curve
from unseen.stats.metrics import ACCURACY
from unseen.support.tables import counted, percent, points
from unseen.support.version import __version__

_PICTURE_BUDGET = 6_000_000


def comparison_page(comparison: Comparison) -> str:
    tables = sorted(comparison.rankings, key=lambda table: table is not comparison.leading)
    return fill_page(
        "comparison.html",
        title=tables[0].record.data.name,
        sections=[_section(comparison, table, _PICTURE_BUDGET // len(tables)) for table in tables],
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


def _section(comparison: Comparison, ranking: Ranking, budget: int) -> dict[str, Any]:
    pictures, unshown = _pictures(ranking, budget)
    ends = [abs(end) for gain in ranking.gains.values() for end in (gain.here.low, gain.here.high)]
    return {
        "ranking": ranking,
        "positive": positive_of(ranking),
        "verdict": verdict_of(ranking),
        "constant": ranking.constant(ACCURACY, ranking.domains),
        "accuracies": {row: ranking.mean(row, ACCURACY) for row in ranking.rows},
        "command": comparison.command_for(ranking),
        "method_grids": method_grids(ranking),
        "detail_grids": detail_grids(ranking),
        "methods": _methods(ranking),
        "reach": max([*ends, 0.001]),
        "curves": _curves(ranking),
        "adapting": Adapting.shown_for(ranking),
        "errors": errors_of(ranking),
        "views": views_of(ranking),
        "suspects": suspects_of(ranking.best),
        "training": [(row, charts) for row in ranking.rows if (charts := training_charts(row))],
        "pictures": pictures,
        "unshown": unshown,
        "analysis": _analysis_command(ranking),
    }


def _methods(ranking: Ranking) -> dict[str, str]:
    """What each method does, in the first line of its own description."""
    described = {}
    for row in ranking.rows:
        for name in (name for run in row.runs for name in run.record.methods):
            if name in method_names():
                title = name if name in row.method else f"{name}, which {row.method} chose"
                described[title] = (inspect.getdoc(method_class(name)) or "").split("\n\n")[0]
    return described


def _curves(ranking: Ranking) -> list[Chart]:
    """Of the recommended method's first seed: ROC by site for two classes, or else by class."""
    best, point = ranking.best, ranking.point
    _, answers = next(iter(best.together.values()))
    if answers.probabilities is None:
        return []
    if point:
        worst = sorted(scores := best.scores(ranking.metric.measure), key=scores.__getitem__)
        positive = point.positive_class
        curves = {d: roc_curve(best.first(d).answers, positive) for d in worst[:MOST_LINES]}
        stated = reliability_chart(reliability_curve(answers, positive), ranking.classes[positive])
    else:
        weakest = list(best.recalls)[:MOST_LINES]
        curves = {ranking.classes[code]: roc_curve(answers, code) for code in weakest}
        stated = reliability_chart(reliability_curve(answers), None)
    curves = {name: curve for name, curve in curves.items() if curve}
    return [roc_chart(curves), stated] if curves else [stated]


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
