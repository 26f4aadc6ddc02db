"""Any number of images in, a table out."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from unseen.data.checks import warn_of
from unseen.data.images.decode import Unreadable
from unseen.data.readers.listing import Listing
from unseen.linear.decision import Decisions
from unseen.model.model import Model, reader_of
from unseen.model.readout import refuse_unreadable
from unseen.support.files import write_rows
from unseen.support.outputs import output_file
from unseen.support.progress import progress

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
    model: Model, images: Listing, out: Path | None, *, probabilities: bool = False
) -> Tally:
    """Write a row per image to `out` or standard output. An unreadable one has its `error`."""
    warn_of(images.problems)
    tally = Tally(len(images.paths), {})
    header = [*COLUMNS, *(f"p({name})" for name in model.classes if probabilities)]
    with _opened(out) as stream, progress("Predicting", tally.files) as advance:
        write_rows(stream, [[*header, *_apart_from(header, images.columns)]])
        for position, cells in enumerate(_rows_in_order(model, images, tally.unreadable)):
            # A file name that is not UTF-8 holds surrogates, which no stream can encode.
            path = images.paths[position].encode("utf-8", "backslashreplace").decode()
            ours = dict(zip(header, [path, *cells], strict=False))
            theirs = [values[position] for values in images.columns.values()]
            write_rows(stream, [[*ours.values(), *theirs]])
            tally.unfamiliar += ours["unfamiliar"] == "true"
            tally.referred += ours["refer"] == "true"
            advance(1)
    return tally


def prediction_table(model: Model, images: Listing, skip_bad: bool) -> "pd.DataFrame":
    """What `write_predictions` writes, with `error` only if there can be one."""
    import pandas as pd  # slow to import, and the command does without

    warn_of(images.problems)
    found, unreadable = model.answer(images)
    refuse_unreadable(unreadable, skip_bad)
    rows = range(len(images.paths))
    flags = found.unfamiliar if model.rule.input_check else [None] * len(rows)
    answers = pd.DataFrame(
        {
            "label": [model.classes[code] for code in found.labels],
            "confidence": found.confidence,
            "unfamiliar": pd.array(flags, "boolean"),
        }
    )
    table = answers.drop(index=list(unreadable)).reindex(rows)
    table.insert(0, "path", images.paths)
    if skip_bad:
        table["error"] = [error and error.reason for error in map(unreadable.get, rows)]
    table["refer"] = found.refer
    table = table.join(
        pd.DataFrame(found.probabilities, columns=[f"p({c})" for c in model.classes])
    )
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
            yield ["", "", "", error.reason, "true", *[""] * len(model.classes)]
        else:
            yield ready.pop(position)
    next(batches, None)


def _cells(model: Model, found: Decisions) -> Iterator[list[Any]]:
    for row, code in enumerate(found.labels):
        chances = found.probabilities[row].astype(float).round(6).tolist()
        unfamiliar = str(found.unfamiliar[row]).lower() if model.rule.input_check else ""
        refer = str(found.refer[row]).lower()
        yield [model.classes[code], chances[code], unfamiliar, "", refer, *chances]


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
