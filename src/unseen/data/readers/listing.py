"""What a reader found, before any image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from PIL import Image

from unseen.data.dataset import Images, Problem, left_out
from unseen.data.images.decode import Unreadable, read_image
from unseen.data.images.sequences import chosen
from unseen.support.errors import UserError

T = TypeVar("T")

ONE_DOMAIN = "all"
"""The domain of data that names none."""


@dataclass
class Listing:
    """One entry per image in each list. Values are the user's text, and may be empty."""

    name: str
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    domains: list[str] = field(default_factory=list)
    groups: list[str] | None = None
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

    def add(self, path: str, label: str, domain: str) -> None:
        self.paths.append(path)
        self.labels.append(label)
        self.domains.append(domain)

    def read(self, row: int) -> Image.Image:
        if row in self.faults:
            raise Unreadable(self.place(row), self.faults[row][1])
        return read_image(self.paths[row]) if self.images is None else self.images[row]

    def place(self, row: int) -> str:
        """Where the user finds this image."""
        line = f"row {self.lines[row]}" if self.lines and self.lines[row] else ""
        return ", ".join(filter(None, [line, self.paths[row]]))

    def without(self, rows: Sequence[int], kind: str, why: str) -> Self:
        """The other rows, with a problem that accounts for these."""
        if not rows:
            return self
        kept = np.delete(np.arange(len(self.paths)), rows).tolist()

        def taken(values: list[T]) -> list[T]:
            return [values[row] for row in kept]

        return replace(
            self,
            paths=taken(self.paths),
            labels=taken(self.labels),
            domains=taken(self.domains),
            groups=self.groups and taken(self.groups),
            factors={name: taken(values) for name, values in self.factors.items()},
            columns={name: taken(values) for name, values in self.columns.items()},
            images=self.images and chosen(self.images, np.array(kept, np.int64)),
            typed_paths=self.typed_paths and taken(self.typed_paths),
            lines=self.lines and taken(self.lines),
            faults={new: self.faults[old] for new, old in enumerate(kept) if old in self.faults},
            problems=self.problems
            + left_out(kind, [self.paths[r] for r in rows], why, unit="image"),
        )


def joined(name: str, parts: Sequence[Listing]) -> Listing:
    """One after another. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    if any(part.images is not None for part in parts):
        raise UserError("A table that holds arrays as its images is read alone. Give one.")
    found = Listing(name, columns={title: [] for part in parts for title in part.columns})
    found.lines = [n for part in parts for n in part.lines or [0] * len(part.paths)]
    if any(part.groups for part in parts):
        found.groups = [group for part in parts for group in part.groups or [""] * len(part.paths)]
    if any(part.typed_paths for part in parts):
        found.typed_paths = [path for part in parts for path in part.typed_paths or part.paths]
    for part in parts:
        found.faults |= {len(found.paths) + row: fault for row, fault in part.faults.items()}
        for title, values in found.columns.items():
            values += part.columns.get(title) or [""] * len(part.paths)
        for attribute in ("paths", "labels", "domains", "problems", "notes"):
            getattr(found, attribute).extend(getattr(part, attribute))
        found.roles |= part.roles
        found.distinct_labels |= part.distinct_labels
        found.keeps_order |= part.keeps_order
    return found
