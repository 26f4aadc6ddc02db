"""The files that a report consists of."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unseen.report.comparison import COLUMNS, Comparison
from unseen.report.options import OPTIONS, is_options_file
from unseen.report.page import comparison_page
from unseen.report.suspects import suspects_of
from unseen.report.train_command import write_rename_file
from unseen.report.verdict import verdict_of
from unseen.report.views import VIEWS, is_views_file
from unseen.runs.verdicts import remember_verdict
from unseen.support.errors import UserError
from unseen.support.files import write_csv, write_text

RESULTS = "results.csv"
HELDOUT = "heldout.csv"
SUSPECTS = "suspects.csv"
SELECTED = "selected.csv"
PAGE = "report.html"
_MARKS = {
    RESULTS: b"method,holdout,seed,",
    HELDOUT: b"method,holdout,seed,",
    SUSPECTS: b"finding,path,",
    SELECTED: b"selection,",
}
_HELDOUT_COLUMNS = ("method", "holdout", "seed", "path", "label", "predicted", "confidence", "id")


def write_report(comparison: Comparison, out: Path) -> None:
    require_ours(out)
    comparison.options.save(out)
    write_csv(out / RESULTS, [COLUMNS, *comparison.table.replace({np.nan: None}).to_numpy()])
    write_csv(out / HELDOUT, _heldout(comparison))
    write_csv(out / SUSPECTS, _suspects(comparison))
    for ranking in comparison.rankings:
        write_rename_file(ranking.best.runs[0])
        for row in filter(ranking.is_complete, ranking.rows):
            verdict = verdict_of(ranking, row)
            remember_verdict(row.runs[0].record, [verdict.headline, *verdict.findings])
    write_text(out / PAGE, comparison_page(comparison))


def require_ours(out: Path) -> None:
    """These are common names, and someone else's file is not ours to replace."""
    for name, mark in _MARKS.items():
        _require_mark(out / name, mark)
    require_our_page(out / PAGE)
    for name, is_ours in {OPTIONS: is_options_file, VIEWS: is_views_file}.items():
        if (out / name).is_file() and not is_ours(out / name):
            raise _not_ours(out / name)


def require_our_page(path: Path) -> None:
    _require_mark(path, b'content="unseen ')


def _require_mark(path: Path, mark: bytes) -> None:
    if path.is_dir():
        raise _not_ours(path)
    if path.is_file():
        with path.open("rb") as existing:
            if mark not in existing.read(1000):
                raise _not_ours(path)


def _not_ours(path: Path) -> UserError:
    return UserError(f"{path} was not written by unseen, and would be lost. Choose another --out.")


def _heldout(comparison: Comparison) -> Iterator[list[object]]:
    classes = list(dict.fromkeys(name for table in comparison.rankings for name in table.classes))
    yield [*_HELDOUT_COLUMNS, *(f"p({name})" for name in classes)]
    for ranking, method, domain, seed, cell in comparison.cells():
        answers, paths, names = cell.answers, ranking.paths, np.array(ranking.classes, object)
        # As text, single precision is written with no more digits than it has.
        chances = np.full((len(answers), len(classes)), "", object)
        if answers.probabilities is not None:
            chances[:, list(map(classes.index, names))] = answers.probabilities.astype(str)
        labels, predicted = names[answers.labels], names[answers.predicted]
        for at, row in enumerate(cell.rows.tolist()):
            said = labels[at], predicted[at], cell.confidence[at]
            yield [method, domain, seed, paths.get(row, ""), *said, row, *chances[at]]


def _suspects(comparison: Comparison) -> Iterator[list[object]]:
    yield ["finding", "path", "domain", "label", "other", "id"]
    ranking = comparison.leading
    for each in suspects_of(ranking.best):
        path = ranking.paths.get(each.row, "")
        yield [each.finding, path, each.domain, each.label, each.other, each.row]
