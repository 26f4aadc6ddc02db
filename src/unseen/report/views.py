"""`views.json`: what the page shows of the images, stored so that a later report needs no data."""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from unseen.data.dataset import Dataset
from unseen.data.images.sequences import FileImages, map_rows
from unseen.report.classes.heatmaps import SIDE, Heated, Jpeg, heatmaps_of
from unseen.report.classes.mistakes import most_confident_mistakes
from unseen.report.classes.suspects import MOST_SHOWN, mislabelled
from unseen.report.comparison import Comparison
from unseen.report.feature_map import FeatureMap, map_of
from unseen.report.ranking import Ranking
from unseen.report.shortcut import shortcut_for
from unseen.stats.shortcut import Shortcut
from unseen.support.errors import UnseenError, UserError
from unseen.support.files import fingerprint, write_text
from unseen.support.notebook import jpeg_address
from unseen.support.outputs import output_file
from unseen.support.progress import log, waiting
from unseen.support.records import read_validated

FORMAT = 2
VIEWS = "views.json"


class Views(BaseModel):
    format: int = FORMAT
    fingerprint: str
    thumbnails: dict[int, Jpeg] = {}
    """By row, the images that the page shows as mistakes."""

    runs: list[str] = []
    """The folders of the runs that were looked into. The map is of the first, which did worst."""
    answers: str = ""
    """A hash of their answers, which another operating point changes."""
    method: str = ""
    held_out: list[str] = []
    mistakes: list[Heated] = []
    sites: list[Heated] = []
    features: FeatureMap | None = None
    shortcut: Shortcut | None = None


@waiting("Preparing the report's pictures")
def store_views(comparison: Comparison, data: Dataset, out: Path, device: str | None) -> None:
    """Draw what is not there yet. Without a `device`, no model is opened."""
    ranking = comparison.leading
    stored = _stored(ranking) or Views(fingerprint=data.fingerprint)
    rows = sorted(_shown_rows(comparison) - stored.thumbnails.keys())
    each = map_rows if isinstance(data.images, FileImages) else map
    made = each(lambda row: jpeg_address(data.images[row], SIDE), rows)
    changes = {
        "format": FORMAT,
        "thumbnails": stored.thumbnails | dict(zip(rows, made, strict=True)),
    }

    cells = {site: ranking.best.first(site) for site in ranking.worst_first()}
    runs = list(dict.fromkeys(cell.run.folder.name for cell in cells.values()))
    answers = fingerprint([cell.answers.predicted.tolist() for cell in cells.values()])
    if device and (stored.runs != runs or stored.answers not in ("", answers)):
        worst = next(iter(cells.values())).run
        with suppress(UnseenError):  # its model may have been deleted to save room
            changes["shortcut"] = shortcut_for(worst, data, device)
        try:
            mistakes, sites = heatmaps_of(data, cells, ranking.shown_paths, device)
            changes |= {
                "mistakes": mistakes,
                "sites": sites,
                "features": map_of(worst, data, device),
            }
            changes |= {"runs": runs, "answers": answers, "method": ranking.best.label}
            changes["held_out"] = list(worst.record.holdout)
        except Exception as error:  # a user's own network can fail in any way in a backward pass
            log.warning("The report has no heatmaps or map of the features: %s", error)
    with output_file(out / VIEWS) as scratch:
        write_text(scratch, json.dumps(stored.model_copy(update=changes).model_dump()) + "\n")


def views_of(ranking: Ranking) -> Views:
    """Those beside this table's runs. Heatmaps of another table's runs are left out."""
    views = _stored(ranking) or Views(fingerprint="")
    thumbnails = _kept_by_runs(ranking) | views.thumbnails
    if not {run.folder.name for row in ranking.rows for run in row.runs} >= set(views.runs):
        views = Views(fingerprint=views.fingerprint)
    return views.model_copy(update={"thumbnails": thumbnails})


def _stored(ranking: Ranking) -> Views | None:
    if not (path := ranking.folder / VIEWS).is_file():
        return None
    try:
        views = read_validated(path, Views, FORMAT)
    except UserError as error:
        log.warning("%s", error)
        return None
    return views if views.fingerprint == ranking.record.data.fingerprint else None


def _shown_rows(comparison: Comparison) -> set[int]:
    """Also those of the methods that a later report, with another metric, may recommend."""
    rows = (row for r in comparison.rankings for row in {r.best, r.default, *r.winners})
    shown: set[int] = set()
    for row in rows:
        shown |= {mistake.row for mistake in most_confident_mistakes(row)}
        shown |= {suspect.row for suspect in mislabelled(row)[:MOST_SHOWN]}
    return shown


def _kept_by_runs(ranking: Ranking) -> dict[int, str]:
    """The runs of earlier releases hold thumbnails of their own mistakes."""
    heldouts = (ranking.best.first(site).heldout for site in ranking.best.cells)
    return {
        int(row): address
        for heldout in heldouts
        if heldout.thumbnails is not None
        for row, address in zip(heldout.row, heldout.thumbnails, strict=True)
        if address
    }
