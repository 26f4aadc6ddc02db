"""What adapting did: `adaptation.json`, the printed summary, and the sentences for the card."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from unseen.stats.intervals import Interval
from unseen.support.files import write_json
from unseen.support.records import read_validated
from unseen.support.tables import Grid, counted, percent, points, render, with_interval, wrap
from unseen.targets import TARGETS

FORMAT = 2
ADAPTATION_FILE = "adaptation.json"
_METRICS = {metric.name: metric for target in TARGETS.values() for metric in target.metrics}


@dataclass(frozen=True)
class Change:
    """A score on the labelled images, with 95% intervals."""

    before: Interval
    after: Interval
    """Cross-validated."""
    gain: Interval

    def cells(self, name: str) -> list[str]:
        """The gain is the difference of the two figures as they are shown."""
        if _is_error(name):
            return [
                _METRICS[name].shown(*vars(each).values())
                for each in (self.before, self.after, self.gain)
            ]
        gain = (float(percent(self.after.mean)) - float(percent(self.before.mean))) / 100
        scores = [with_interval(**vars(each)) for each in (self.before, self.after)]
        return [*scores, f"{points(gain)} [{points(self.gain.low)}, {points(self.gain.high)}]"]


class Record(BaseModel):
    """It stays in the model's folder, so nothing here may name a file or a patient."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    request: str
    """A hash of the first model, the images and what was asked."""
    labelled: dict[str, int]
    """Images by class, for every class of the new model."""
    unlabelled: int
    changed: bool
    scores: dict[str, Change]
    """By metric, and for two classes by their rates. There are none without labels."""
    findings: list[str]
    warnings: list[str]

    @property
    def opening(self) -> str:
        kinds = {"labelled": sum(self.labelled.values()), "unlabelled": self.unlabelled}
        images = " and ".join(counted(n, f"{kind} image") for kind, n in kinds.items() if n)
        return f"Adapted to one site with {images}."

    def for_the_card(self) -> list[str]:
        score = "{}{} on the labelled images: {} before, and {} after, cross-validated."
        scores = [
            score.format(_heading(k), "" if _is_error(k) else " (%)", *each.cells(k))
            for k, each in self.scores.items()
        ]
        limits = [
            "This model is for that site. At any other, use or adapt the first model.",
            "The verdict and the other scores are those of the model before it was adapted.",
        ]
        return [self.opening, *scores, *self.findings, *self.warnings, *limits]


@dataclass(frozen=True, repr=False)
class Adaptation:
    """An adapted model's folder. Print it for the summary, or give it to `load_model`."""

    folder: Path
    record: Record

    @classmethod
    def load(cls, folder: Path) -> "Adaptation":
        return cls(folder, read_validated(folder / ADAPTATION_FILE, Record, FORMAT))

    def save(self) -> None:
        write_json(self.folder / ADAPTATION_FILE, self.record.model_dump())

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        rows = [
            [_heading(name), *change.cells(name)] for name, change in self.record.scores.items()
        ]
        has_errors = any(map(_is_error, self.record.scores))
        unit = "%, but errors in their own unit" if has_errors else "%"
        title = f"On the labelled images ({unit}), with 95% intervals"
        grid = Grid(
            title,
            ["", "Before", "After, cross-validated", "Change" if has_errors else "Gain"],
            rows,
        )
        findings = "\n".join(map(wrap, self.record.findings))
        return "\n\n".join([self.record.opening, *([render([grid])] if rows else []), findings])

    __repr__ = __str__


def _heading(name: str) -> str:
    return _METRICS[name].heading if name in _METRICS else name[0].upper() + name[1:]


def _is_error(name: str) -> bool:
    return name in _METRICS and _METRICS[name].is_error
