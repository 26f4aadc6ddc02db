"""Any number of image files in, a table out."""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
from more_itertools import chunked

from unseen.data.checks import warn_of
from unseen.data.readers.listing import Listing
from unseen.model.batches import Predictions, infer, infer_listed, refuse_unreadable
from unseen.model.model import Model
from unseen.support.errors import UserError
from unseen.support.files import atomic, write_rows
from unseen.support.progress import progress

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("path", "label", "confidence", "unfamiliar", "error")
_FILES_AT_ONCE = 128
_FILES_TO_SHUFFLE = 8192


@dataclass
class Tally:
    files: int
    unfamiliar: int = 0
    unreadable: int = 0
    first_error: str = ""


def write_predictions(
    model: Model, images: Listing, out: Path | None, *, probabilities: bool = False
) -> Tally:
    """Write a row per image to `out` or standard output. An unreadable one has its `error`."""
    warn_of(images.problems)
    tally = Tally(len(images.paths))
    window = _FILES_TO_SHUFFLE if model.network.uses_other_images else _FILES_AT_ONCE
    header = [*COLUMNS, *(f"p({name})" for name in model.classes if probabilities)]
    with _opened(out) as stream, progress("Predicting", tally.files) as advance:
        write_rows(stream, [[*header, *_apart_from(header, images.columns)]])
        for some in chunked(range(tally.files), window):
            found = infer(model, images.read, some, advance)
            ours = _rows(model, [images.paths[row] for row in some], found)
            theirs = ([values[row] for values in images.columns.values()] for row in some)
            write_rows(stream, (a[: len(header)] + b for a, b in zip(ours, theirs, strict=True)))
            stream.flush()
            tally.unfamiliar += int(found.unfamiliar.sum())
            tally.unreadable += len(found.unreadable)
            if found.unreadable and not tally.first_error:
                tally.first_error = str(found.unreadable[min(found.unreadable)])
    return tally


def prediction_table(model: Model, images: Listing, skip_bad: bool) -> "pd.DataFrame":
    """What `write_predictions` writes, with `error` only if there can be one."""
    import pandas as pd  # slow to import, and the command does without

    warn_of(images.problems)
    found = infer_listed(model, images)
    refuse_unreadable(found.unreadable, skip_bad)
    rows, codes = range(len(images.paths)), model.calibration.decide(found.probabilities)
    flags = found.unfamiliar if model.tells_unfamiliar else [None] * len(rows)
    table = pd.DataFrame(
        {
            "label": [model.classes[code] for code in codes],
            "confidence": found.probabilities[np.arange(len(rows)), codes],
            "unfamiliar": pd.array(flags, "boolean"),
            **{f"p({name})": found.probabilities[:, c] for c, name in enumerate(model.classes)},
        }
    )
    table = table.drop(index=list(found.unreadable)).reindex(rows)
    table.insert(0, "path", images.paths)
    if skip_bad:
        errors = (found.unreadable.get(row) for row in rows)
        table.insert(COLUMNS.index("error"), "error", [error and error.reason for error in errors])
    titles = _apart_from([*COLUMNS, *table.columns], images.columns)
    return table.join(pd.DataFrame(dict(zip(titles, images.columns.values(), strict=True))))


def _apart_from(header: Sequence[str], titles: Collection[str]) -> list[str]:
    """The user's columns keep their names, unless one of ours has it: `label` is `given_label`."""
    names: list[str] = []
    for title in titles:
        name = title
        while name in (*header, *names) or (name != title and name in titles):
            name = f"given_{name}"
        names.append(name)
    return names


def _rows(model: Model, files: Sequence[str], found: Predictions) -> Iterator[list[Any]]:
    labels = model.calibration.decide(found.probabilities)
    for position, (file, chances) in enumerate(zip(files, found.probabilities, strict=True)):
        # A file name that is not UTF-8 holds surrogates, which no stream can encode.
        path = file.encode("utf-8", "backslashreplace").decode()
        if error := found.unreadable.get(position):
            yield [path, "", "", "", error.reason, *[""] * len(chances)]
            continue
        flag = str(found.unfamiliar[position]).lower() if model.tells_unfamiliar else ""
        rounded, best = chances.astype(float).round(6).tolist(), labels[position]
        yield [path, model.classes[best], rounded[best], flag, "", *rounded]


@contextmanager
def _opened(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
    elif out.is_char_device() or out.is_fifo():
        with out.open("w", encoding="utf-8", newline="") as stream:
            yield stream
    else:
        _require_replaceable(out)
        with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
            yield stream


def _require_replaceable(out: Path) -> None:
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give --out a file, such as {out / 'predictions.csv'}.")
    if out.exists():
        with out.open(encoding="utf-8-sig", errors="replace") as stream:
            start = stream.read(64)
        if start and not start.startswith(",".join(COLUMNS[:3])):
            raise UserError(
                f"{out} holds something other than predictions. Choose another --out, or delete it."
            )
