"""`report.html`: what its template is given."""

import shlex
from typing import Any

from unseen.report import figures, tables
from unseen.report.adapting import Adapting
from unseen.report.charts import Colours
from unseen.report.classes.mistakes import confusions_of, most_confident_mistakes
from unseen.report.classes.scores import class_grid, threshold_charts
from unseen.report.classes.suspects import MOST_SHOWN, suspects_of
from unseen.report.comparison import Comparison
from unseen.report.contest import contest_of
from unseen.report.local_paths import local_folders, without_folders
from unseen.report.pictures import Picture, pictures_of
from unseen.report.ranking import Ranking
from unseen.report.referral import Referrals
from unseen.report.verdict import advice_of, verdict_of
from unseen.report.views import views_of
from unseen.support.errors import listing
from unseen.support.pages import fill_page
from unseen.support.tables import counted

_PICTURE_BUDGET = 6_000_000


def comparison_page(comparison: Comparison) -> str:
    rankings = sorted(comparison.rankings, key=lambda table: table is not comparison.leading)
    folders = local_folders(comparison)
    page = fill_page(
        "unseen.report",
        "comparison.html",
        title=f"{rankings[0].record.data.name}: will a model work at a new site?",
        sections=[_section(comparison, ranking, folders) for ranking in rankings],
        omissions=comparison.omissions(),
    )
    return without_folders(page, folders)


def _section(comparison: Comparison, ranking: Ranking, folders: set[str]) -> dict[str, Any]:
    colours, views = figures.site_colours(ranking), views_of(ranking)
    pictures, unshown = _pictures(ranking, _PICTURE_BUDGET // len(comparison.rankings))
    training = {row: list(figures.training_charts(row, colours)) for row in ranking.rows}
    features = views.features
    return {
        "ranking": ranking,
        "subject": _subject(ranking),
        "colours": colours,
        "verdict": verdict_of(ranking),
        "advice": advice_of(ranking),
        "command": _shortened(comparison.command_for(ranking), folders),
        "site_chart": figures.site_chart(ranking, colours),
        "site_grid": tables.site_grid(ranking),
        "subgroup_grids": tables.subgroup_grids(ranking),
        "classes": _of_classes(ranking, colours),
        "referrals": Referrals.of(ranking),
        "adapting": Adapting.shown_for(ranking),
        "problems": ranking.stored.problems or ranking.record.data.problems,
        "views": views,
        "maps": list(figures.map_charts(ranking, features, colours)) if features else [],
        "contest": contest_of(ranking),
        "method_grids": [*tables.method_grids(ranking), tables.metric_grid(ranking)],
        "method_charts": list(figures.method_charts(ranking)),
        "methods": _methods(ranking),
        "training": {row: charts for row, charts in training.items() if charts},
        "pictures": pictures,
        "unshown": unshown,
        "analysis": _analysis_command(ranking),
    }


def _subject(ranking: Ranking) -> str:
    by_site = ranking.record.data.counts
    images = counted(sum(sum(counts.values()) for counts in by_site.values()), "image")
    what = ranking.target.subject(ranking.classes).removeprefix("images ")
    what = f"of {listing(ranking.classes, 5)}" if ranking.target.name == "class" else what
    return f"{images} {what}, from {counted(len(by_site), 'site')}"


def _of_classes(ranking: Ranking, colours: Colours) -> dict[str, Any]:
    """What classes.html is given."""
    return {
        "grid": class_grid(ranking),
        "charts": list(threshold_charts(ranking, colours)),
        "confusions": confusions_of(ranking),
        "mistakes": most_confident_mistakes(ranking.best),
        "suspects": suspects_of(ranking.best, ranking.shown_paths),
        "most_suspects": MOST_SHOWN,
    }


def _shortened(command: str, folders: set[str]) -> str:
    """Quoting can split a path, so a shell command is shortened word by word."""
    if not command.startswith("unseen "):
        return without_folders(command, folders)
    return shlex.join(without_folders(word, folders) for word in shlex.split(command))


def _methods(ranking: Ranking) -> dict[str, str]:
    described, known = {}, ranking.stored.methods
    for row in ranking.rows:
        for name in {name for run in row.runs for name in run.record.methods} & known.keys():
            title = name if name in row.method else f"{name}, which {row.method} chose"
            described[title] = known[name]
    return dict(sorted(described.items()))


def _analysis_command(ranking: Ranking) -> str | None:
    """POEM's pictures take time to make, so a comparison has none until they are asked for."""
    runs = [run for row in ranking.rows for run in row.runs if "poem" in run.record.methods]
    if (
        ranking.target.name != "class"
        or not runs
        or any((run.folder / "analysis.json").exists() for run in runs)
    ):
        return None
    return shlex.join(["unseen", "analyze", f"runs/{runs[0].folder.name}"])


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
