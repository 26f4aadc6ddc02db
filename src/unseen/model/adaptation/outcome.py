"""What adapting did: `adaptation.json`, the printed summary, and the new model's card."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from unseen.model.card import CARD
from unseen.runs.stored import validated
from unseen.stats.intervals import Interval
from unseen.stats.metrics import METRICS
from unseen.support.errors import listing
from unseen.support.files import read_versioned, write_json, write_text
from unseen.support.tables import (
    Grid,
    counted,
    inert,
    markdown,
    points,
    render,
    with_interval,
    wrap,
)

FORMAT = 1
ADAPTATION_FILE = "adaptation.json"
_MOST_NAMES = 40


@dataclass(frozen=True)
class Change:
    """A score on the labelled images, with 95% intervals."""

    before: Interval
    after: Interval
    """Cross-validated."""
    gain: Interval


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    request: str
    """A hash of the first model, the images and the operating point."""
    first_model: str
    labelled: dict[str, int]
    """Images by class, for every class of the new model."""
    unlabelled: int
    changed: bool
    scores: dict[str, Change]
    """By metric. There are none without labels."""
    findings: list[str]
    warnings: list[str]


@dataclass(frozen=True, repr=False)
class Adaptation:
    """An adapted model's folder. Print it for the summary, or give it to `load_model`."""

    folder: Path
    record: Record

    @classmethod
    def load(cls, folder: Path) -> "Adaptation":
        path = folder / ADAPTATION_FILE
        return cls(folder, validated(Record, read_versioned(path, FORMAT), path))

    def save(self) -> None:
        record = self.record
        sections = [
            "# Image classifier, adapted to one site",
            inert(self._given()),
            f"Its classes are {inert(listing(record.labelled, _MOST_NAMES))}. This folder is all "
            "that prediction needs; the first model's card describes the sources.",
            *map(markdown, self._grids()),
            *map(inert, record.findings),
            "## Limits",
            "\n".join(f"- {inert(line)}" for line in (*_LIMITS, *record.warnings)),
        ]
        write_text(self.folder / CARD, "\n\n".join(sections) + "\n")
        write_json(self.folder / ADAPTATION_FILE, record.model_dump())

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        findings = "\n".join(map(wrap, self.record.findings))
        return "\n\n".join(
            filter(None, [wrap(self._given()), render(list(self._grids())), findings])
        )

    __repr__ = __str__

    def _given(self) -> str:
        record = self.record
        kinds = {"labelled": sum(record.labelled.values()), "unlabelled": record.unlabelled}
        images = " and ".join(counted(n, f"{kind} image") for kind, n in kinds.items() if n)
        return f"Made from {record.first_model} with {images} of the site."

    def _grids(self) -> Iterator[Grid]:
        rows = [
            [
                METRICS[name].heading,
                *(with_interval(**vars(each)) for each in (change.before, change.after)),
                "{} [{}, {}]".format(*map(points, vars(change.gain).values())),
            ]
            for name, change in self.record.scores.items()
        ]
        if rows:
            title = "On the labelled images (%), with 95% intervals"
            yield Grid(title, ["", "Before", "After, cross-validated", "Gain"], rows)


_LIMITS = (
    "It is for this site. At any other, use or adapt the first model.",
    "It has seen this site, so its scores there say nothing of an unseen one.",
    "site.safetensors holds the features and labels of the images that it was given.",
)
