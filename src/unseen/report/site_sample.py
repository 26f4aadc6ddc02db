"""The files that `unseen sample` writes: a table of images to label, and a page for doing it."""

import io
import string
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from unseen.stats.acceptance import Tally
from unseen.support.files import fingerprint, write_csv, write_rows, write_text
from unseen.support.outputs import output_file
from unseen.support.pages import fill_page
from unseen.support.tables import Grid, counted, render, wrap

TABLE, PAGE = "labels.csv", "index.html"
_LONGEST_SIDE = 2048
_KEYS = "1234567890" + string.ascii_lowercase.replace("s", "").replace("u", "")
"""S skips, and U undoes."""
_RATES = (1, 0.95, 0.9, 0.8)


@dataclass(frozen=True, repr=False)
class Sample:
    """The images that were drawn. Print it to see what their labels can prove."""

    folder: Path
    paths: list[str]
    earlier: list[tuple[str, str]]
    """The paths and labels of an earlier sample, which come first in the table."""

    @property
    def labels(self) -> Path:
        return self.folder / TABLE

    @property
    def page(self) -> Path:
        return self.folder / PAGE

    def __repr__(self) -> str:
        total = len(self.paths) + sum(bool(label) for _, label in self.earlier)
        sizes = {f"{total:,} (all)": total, f"{total // 2:,} (half)": total // 2}
        sizes[f"{total // 10:,} (a tenth)"] = total // 10
        rows = [
            [name, *(f"{int(100 * Tally.expected(r, size).lower_bound())}%" for r in _RATES)]
            for name, size in sizes.items()
            if size
        ]
        grid = Grid(
            f"The highest requirement that {counted(total, 'label')} can prove",
            ["Images counted", *(f"If {rate:.0%} are right" for rate in _RATES)],
            rows,
            ["Accuracy counts all images. Sensitivity or a recall counts only those of one class."],
        )
        start = (
            f"Drew {counted(len(self.paths), 'image')} at random. Open {self.page} in a browser to "
            f"label them, or fill in {self.labels}. Give the result to `unseen evaluate --require`."
        )
        return f"{wrap(start)}\n\n{render([grid])}"


def write_picture(folder: Path, digest: str, picture: Image.Image) -> str:
    """Browsers cannot show DICOM or most TIFFs, and a file's own name might give its class away."""
    address, shown = f"images/{digest}.jpg", picture.copy()
    shown.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    with output_file(folder / address) as scratch:
        shown.save(scratch, quality=95, subsampling=0)
    return address


def write_sample(
    sample: Sample, pictures: Sequence[str], classes: Sequence[str], target: str = "class"
) -> None:
    classes = [] if target == "number" else classes
    head = [("path", "label"), *sample.earlier]
    # The page only joins cells that are quoted here, so there is one way to write a CSV file.
    task = {
        "store": f"unseen-{fingerprint(str(sample.folder.resolve()), list(classes))}",
        "target": target,
        "head": _as_csv(head),
        "cells": [_as_csv([[name]]).removesuffix("\n") for name in classes],
        "images": [
            {"picture": picture, "row": _as_csv([[path, ""]]).removesuffix("\n")}
            for path, picture in zip(sample.paths, pictures, strict=True)
        ],
    }
    # The digits 0 to 9, or grades A to E, are their own keys.
    own = [name.lower() for name in classes]
    keys = own if len(set(own) & set(_KEYS)) == len(classes) else _KEYS
    choices = [(name, keys[at] if at < len(keys) else "") for at, name in enumerate(classes)]
    with output_file(sample.labels) as table, output_file(sample.page) as page:
        write_csv(table, [*head, *((path, "") for path in sample.paths)])
        write_text(page, fill_page("unseen.report", "labelling.html", task=task, choices=choices))


def _as_csv(rows: Sequence[Sequence[str]]) -> str:
    write_rows(stream := io.StringIO(), rows)
    return stream.getvalue()
