"""What a reader found, before any image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from unseen.data.dataset import Images, Problem, left_out
from unseen.data.images.decode import Unreadable, read_image
from unseen.data.images.sequences import chosen
from unseen.support.errors import UserError

ONE_DOMAIN = "all"
"""The domain of data that names none."""

_PER_IMAGE: dict[str, Any] = dict.fromkeys(("paths", "labels", "domains", "groups", "per"), "")
_PER_IMAGE |= {"splits": "", "typed_paths": "", "lines": 0, "label_sets": None}
"""The lists that have an entry for each image, and what stands for a missing entry."""


class LabelSet(NamedTuple):
    """One image's labels, where it can have several."""

    present: tuple[str, ...]
    known: frozenset[str] | None = None
    """The labels that were looked for in this image. None stands for all."""


@dataclass
class Listing:
    """One entry per image in each list. Values are the user's text, and may be empty."""

    name: str
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    groups: list[str] | None = None
    per: list[str] | None = None
    """The patient or part that gets one answer, if the user asked for that."""
    splits: list[str] | None = None
    """`train`, `test` and so on, where the names of folders or of files say so."""
    label_sets: list[LabelSet | None] | None = None
    """For labels that came as lists or as columns, which `labels` only joins with commas."""
    factors: dict[str, list[str]] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The user's table, or what the folders' levels say."""
    roles: dict[str, str] = field(default_factory=dict)
    """Which of `columns` gave the "path", the "label" and the "domain"."""
    typed_paths: list[str] | None = None
    images: Images | None = None
    """Set for data in memory. Otherwise `paths` name files."""
    keeps_order: bool = False
    """For files taken out of a table, whose order is the table's."""
    is_plain_text: bool = False
    """For a CSV file or the like, whose numbers are spelled as its author's country does."""
    lines: list[int] | None = None
    """Each image's row in its table, or 0."""
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The kind and the cause, for rows that the reader knows to be unusable."""
    distinct_labels: frozenset[str] = frozenset()
    """Labels that differ only in letter case on purpose, such as the letters A and a."""
    image_root: Path | None = None
    """Set where the paths were found from the working folder, which may change."""
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The choices that the reader made, to be shown if this listing is used."""

    @classmethod
    def unlabelled(cls, name: str, paths: list[str], **more: Any) -> Self:
        return cls(name, paths, [""] * len(paths), [ONE_DOMAIN] * len(paths), **more)

    def add(self, path: str, label: str, domain: str) -> None:
        self.paths.append(path)
        self.labels.append(label)
        self.domains.append(domain)

    def label_names(self) -> set[str]:
        """Every whole label, and every name in a set of labels."""
        sets = filter(None, set(self.label_sets or ()))
        return {*self.labels, *(n for each in sets for n in (*each.present, *(each.known or ())))}

    def read(self, row: int) -> Image.Image:
        if row in self.faults:
            raise Unreadable(self.place(row), self.faults[row][1])
        return read_image(self.paths[row]) if self.images is None else self.images[row]

    def place(self, row: int) -> str:
        """Where the user finds this image."""
        line = f"row {self.lines[row]}" if self.lines and self.lines[row] else ""
        return ", ".join(filter(None, [line, self.paths[row]]))

    def without(self, rows: Sequence[int], kind: str, why: str, way_out: str = "") -> Self:
        """The other rows, with a problem that accounts for these."""
        if not rows:
            return self
        kept = np.delete(np.arange(len(self.paths)), rows).tolist()

        def taken(lists: dict[str, Any]) -> dict[str, Any]:
            return {name: values and [values[r] for r in kept] for name, values in lists.items()}

        gone = left_out(kind, [self.paths[row] for row in rows], why, way_out, unit="image")
        return replace(
            self,
            **taken({name: getattr(self, name) for name in _PER_IMAGE}),
            factors=taken(self.factors),
            columns=taken(self.columns),
            images=self.images and chosen(self.images, np.array(kept, np.int64)),
            faults={new: self.faults[old] for new, old in enumerate(kept) if old in self.faults},
            problems=self.problems + gone,
        )

    def take_from(self, other: "Listing", lists: Sequence[str], columns: Sequence[str]) -> None:
        """Copy the named lists and columns from a listing that has some of the same files."""
        rows = {path: row for row, path in enumerate(other.paths)}

        def merged(ours: list[str] | None, theirs: list[str]) -> list[str]:
            pairs = zip(self.paths, ours or [""] * len(self.paths), strict=True)
            return [(path in rows and theirs[rows[path]]) or own for path, own in pairs]

        for name in lists:
            if values := getattr(other, name):
                setattr(self, name, merged(getattr(self, name), values))
        for title in columns:
            self.columns[title] = merged(self.columns.get(title), other.columns[title])


def joined(name: str, parts: Sequence[Listing]) -> Listing:
    """One after another. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    if any(part.images is not None for part in parts):
        raise UserError("A table that holds arrays as its images is read alone. Give one.")
    found = Listing(name, columns={title: [] for part in parts for title in part.columns})
    for field_name, missing in _PER_IMAGE.items():
        if any(getattr(part, field_name) for part in parts):
            lists = (getattr(part, field_name) or [missing] * len(part.paths) for part in parts)
            setattr(found, field_name, [value for values in lists for value in values])
    if found.typed_paths:
        found.typed_paths = [path for part in parts for path in part.typed_paths or part.paths]
    start = 0
    for part in parts:
        found.faults |= {start + row: fault for row, fault in part.faults.items()}
        start += len(part.paths)
        for title, values in found.columns.items():
            values += part.columns.get(title) or [""] * len(part.paths)
        found.problems += part.problems
        found.notes += part.notes
        found.roles |= part.roles
        found.distinct_labels |= part.distinct_labels
        found.is_plain_text |= part.is_plain_text
        found.keeps_order |= part.keeps_order
    return found
