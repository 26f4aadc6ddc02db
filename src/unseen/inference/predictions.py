"""Any number of image files in, a CSV table out."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from unseen.data.images.decode import read_image
from unseen.data.readers.folders import image_files
from unseen.inference.batches import Predictions, infer
from unseen.inference.model import Model
from unseen.support.errors import UserError, listing
from unseen.support.files import atomic, write_rows
from unseen.support.progress import progress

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
    model: Model, paths: Sequence[Path], out: Path | None, *, probabilities: bool = False
) -> Tally:
    """Write a row per image to `out` or standard output. An unreadable one has its `error`."""
    if not any(path.exists() for path in paths):
        raise UserError(f"There is no file or folder {listing(paths)}. Check the path.")
    tally = Tally(sum(1 for _ in image_files(paths)))
    if not tally.files:
        raise UserError(f"There are no images in {listing(paths)}. Give image files or folders.")
    files = image_files(paths)
    window = _FILES_TO_SHUFFLE if model.network.uses_other_images else _FILES_AT_ONCE
    header = [*COLUMNS, *(f"p({name})" for name in model.classes if probabilities)]
    with _opened(out) as stream, progress("Predicting", tally.files) as advance:
        write_rows(stream, [header])
        while some := list(islice(files, window)):
            found = infer(model, read_image, some, advance)
            write_rows(stream, (row[: len(header)] for row in _rows(model, some, found)))
            stream.flush()
            tally.unfamiliar += int(found.unfamiliar.sum())
            tally.unreadable += len(found.unreadable)
            if found.unreadable and not tally.first_error:
                tally.first_error = str(found.unreadable[min(found.unreadable)])
    return tally


def _rows(model: Model, files: Sequence[Path], found: Predictions) -> Iterator[list[object]]:
    for position, (file, chances) in enumerate(zip(files, found.probabilities, strict=True)):
        # A file name that is not UTF-8 holds surrogates, which no stream can encode.
        path = str(file).encode("utf-8", "backslashreplace").decode()
        if error := found.unreadable.get(position):
            yield [path, "", "", "", error.reason, *[""] * len(chances)]
            continue
        flag = str(found.unfamiliar[position]).lower() if model.calibration.familiarity else ""
        rounded, best = chances.astype(float).round(6).tolist(), chances.argmax()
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
