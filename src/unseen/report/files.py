"""The files that a report consists of."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from unseen.model.migrate import adopt_report
from unseen.report.classes.suspects import suspects_of
from unseen.report.comparison import Comparison
from unseen.report.options import OPTIONS
from unseen.report.page import comparison_page
from unseen.report.train_command import write_rename_file
from unseen.report.views import VIEWS
from unseen.support.files import write_csv, write_text
from unseen.support.outputs import output_file, require_replaceable

RESULTS = "results.csv"
HELDOUT = "heldout.csv"
SUSPECTS = "suspects.csv"
SELECTED = "selected.csv"
PAGE = "report.html"
SEARCH_PAGE = "search.html"
_HELDOUT_COLUMNS = ("method", "holdout", "seed", "path", "label", "predicted", "confidence", "id")


def write_report(comparison: Comparison, out: Path) -> None:
    require_ours(out)
    save_text(out / OPTIONS, json.dumps(comparison.options.model_dump()) + "\n")
    table = comparison.table.replace({np.nan: None})
    save_csv(out / RESULTS, [list(table.columns), *table.to_numpy()])
    save_csv(out / HELDOUT, _heldout(comparison))
    save_csv(out / SUSPECTS, _suspects(comparison))
    for ranking in comparison.rankings:
        write_rename_file(ranking.best.runs[0])
    save_text(out / PAGE, comparison_page(comparison))


def require_ours(out: Path) -> None:
    """Before any work, and before any file is replaced."""
    adopt_report(out)
    for name in (RESULTS, HELDOUT, SUSPECTS, SELECTED, PAGE, SEARCH_PAGE, OPTIONS, VIEWS):
        require_replaceable(out / name)


def save_text(path: Path, text: str) -> None:
    with output_file(path) as scratch:
        write_text(scratch, text)


def save_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with output_file(path) as scratch:
        write_csv(scratch, rows)


def _heldout(comparison: Comparison) -> Iterator[list[object]]:
    titles = {id(table): table.target.columns(table.classes) for table in comparison.rankings}
    details = list(dict.fromkeys(title for each in titles.values() for title in each))
    yield [*_HELDOUT_COLUMNS, *details]
    for ranking, method, domain, seed, cell in comparison.cells():
        answers, paths, say = cell.answers, ranking.paths, ranking.target.said
        # As text, single precision is written with no more digits than it has.
        chances = np.full((len(answers), len(details)), "", object)
        if answers.probabilities is not None:
            chances[:, list(map(details.index, titles[id(ranking)]))] = (
                answers.probabilities.astype(str)
            )
        labels, predicted = (say(ranking.classes, a) for a in (answers.labels, answers.predicted))
        for at, row in enumerate(cell.rows.tolist()):
            said = labels[at], predicted[at], cell.confidence[at]
            yield [method, domain, seed, paths.get(row, ""), *said, row, *chances[at]]


def _suspects(comparison: Comparison) -> Iterator[list[object]]:
    yield ["finding", "path", "domain", "label", "other", "id"]
    ranking = comparison.leading
    for each in suspects_of(ranking.best, ranking.paths):
        path = ranking.paths.get(each.row, "")
        yield [each.finding, path, each.domain, each.label, each.other, each.row]
