"""Any number of images in, a table out."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np

from unseen.data.checks import warn_of
from unseen.data.images.decode import Unreadable
from unseen.data.names import header_key
from unseen.data.readers.listing import Listing
from unseen.linear.decision import Decisions
from unseen.model.model import Model, reader_of
from unseen.model.readout import refuse_unreadable
from unseen.support.files import write_rows
from unseen.support.outputs import output_file
from unseen.support.progress import progress
from unseen.targets.units import Units

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("path", "label", "confidence", "unfamiliar", "error", "refer")


@dataclass
class Tally:
    files: int
    unreadable: dict[int, Unreadable]
    unfamiliar: int = 0
    referred: int = 0


def write_predictions(
    model: Model,
    images: Listing,
    out: Path | None,
    *,
    probabilities: bool = False,
    per: str | None = None,
) -> Tally:
    """Write a row per image, or per unit of the column `per`, to `out` or standard output."""
    warn_of(images.problems)
    header = [*COLUMNS, *model.target.columns(model.classes, probabilities)]
    rows: Iterator[list[Any]]
    if units := model.units_in(images):
        found, unreadable = model.answer(images, units)
        header[0], images = _by_unit(images, units, per, header[1:])
        each = enumerate(_cells(model, found))
        rows = (_failed(model, unreadable[at]) if at in unreadable else row for at, row in each)
    else:
        rows = _rows_in_order(model, images, unreadable := {})
    tally = Tally(len(images.paths), unreadable)
    with _opened(out) as stream, progress("Predicting", tally.files) as advance:
        write_rows(stream, [[*header, *_apart_from(header, images.columns)]])
        for position, cells in enumerate(rows):
            # A file name that is not UTF-8 holds surrogates, which no stream can encode.
            path = images.paths[position].encode("utf-8", "backslashreplace").decode()
            ours = dict(zip(header, [path, *cells], strict=False))
            theirs = [values[position] for values in images.columns.values()]
            write_rows(stream, [[*ours.values(), *theirs]])
            tally.unfamiliar += ours["unfamiliar"] == "true"
            tally.referred += ours["refer"] == "true"
            advance(1)
    return tally


def prediction_table(
    model: Model, images: Listing, skip_bad: bool, per: str | None = None
) -> "pd.DataFrame":
    """What `write_predictions` writes, with `error` only if there can be one."""
    import pandas as pd  # slow to import, and the command does without

    warn_of(images.problems)
    found, unreadable = model.answer(images, units := model.units_in(images))
    refuse_unreadable(unreadable, skip_bad)
    first, details = "path", model.target.columns(model.classes)
    if units:
        first, images = _by_unit(images, units, per, [*COLUMNS[1:], *details])
    rows = range(len(images.paths))
    flags = found.unfamiliar if model.rule.input_check else [None] * len(rows)
    answers = pd.DataFrame(
        {
            "label": model.target.said(model.classes, found.labels),
            "confidence": found.confidence,
            "unfamiliar": pd.array(flags, "boolean"),
        }
    )
    table = answers.drop(index=list(unreadable)).reindex(rows)
    table.insert(0, first, images.paths)
    if skip_bad:
        table["error"] = [error and error.reason for error in map(unreadable.get, rows)]
    table["refer"] = found.refer
    table = table.join(pd.DataFrame(found.probabilities, columns=details))
    titles = _apart_from([*COLUMNS, *table.columns], images.columns)
    return table.join(pd.DataFrame(dict(zip(titles, images.columns.values(), strict=True))))


def _rows_in_order(
    model: Model, images: Listing, unreadable: dict[int, Unreadable]
) -> Iterator[list[Any]]:
    """Each image's cells after its path, as soon as all the images before it have theirs."""
    count, ready = len(images.paths), dict[int, list[Any]]()
    batches = model.readouts(reader_of(images), count, unreadable)
    for position in range(count):
        while position not in ready and position not in unreadable:
            if batch := next(batches, None):
                ready |= zip(batch[0].tolist(), _cells(model, model.decide(batch[1])), strict=True)
        if error := unreadable.get(position):
            yield _failed(model, error)
        else:
            yield ready.pop(position)
    next(batches, None)


def _cells(model: Model, found: Decisions) -> Iterator[list[Any]]:
    for row, label in enumerate(model.target.said(model.classes, found.labels)):
        confidence = round(float(found.confidence[row]), 6)
        unfamiliar = str(found.unfamiliar[row]).lower() if model.rule.input_check else ""
        refer = str(found.refer[row]).lower()
        yield [
            label,
            confidence,
            unfamiliar,
            "",
            refer,
            *model.target.cells(found.probabilities[row]),
        ]


def _failed(model: Model, error: Unreadable) -> list[str]:
    return ["", "", "", error.reason, "true", *[""] * len(model.target.columns(model.classes))]


def _by_unit(
    images: Listing, units: Units, per: str | None, header: Sequence[str]
) -> tuple[str, Listing]:
    """The first column's title, and the units with the columns that do not vary within any."""
    assert images.per is not None
    title = next(
        (t for t in images.columns if header_key(t) == header_key(per or "")), per or "unit"
    )
    columns = {"images": units.sizes.tolist()}
    if len(set(images.domains)) > 1 and images.domains not in images.columns.values():
        columns["domain"] = [images.domains[at] for at in units.first]
    for name, values in images.columns.items():
        cells = np.array(values, object)
        if name != title and np.array_equal(cells, cells[units.first][units.codes]):
            columns[f"given_{name}" if name in columns else name] = cells[units.first].tolist()
    ids = [images.per[at] or images.paths[at] for at in units.first]
    return _apart_from(header, [title])[0], replace(images, paths=ids, columns=columns)


def _apart_from(header: Sequence[str], titles: Collection[str]) -> list[str]:
    """The user's columns keep their names, unless one of ours has it: `label` is `given_label`."""
    names: list[str] = []
    for title in titles:
        name = title
        while name in (*header, *names) or (name != title and name in titles):
            name = f"given_{name}"
        names.append(name)
    return names


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
    else:
        with output_file(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
            yield stream
