"""What a reader found, before any image is decoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from unseen.data.dataset import Images, Problem
from unseen.data.images.decode import read_image
from unseen.support.errors import UserError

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
    """The user's other columns."""
    typed_paths: list[str] | None = None
    images: Images | None = None
    """Set for data in memory. Otherwise `paths` are absolute, and name files."""
    lines: list[int] | None = None
    """Each image's row in its table."""
    overlong: frozenset[int] = frozenset()
    """Images whose row spills past the table's header, so that its values may be shifted."""
    distinct_labels: frozenset[str] = frozenset()
    """Labels that differ only in letter case on purpose, such as the letters A and a."""
    problems: list[Problem] = field(default_factory=list)

    def add(self, path: str, label: str, domain: str) -> None:
        self.paths.append(path)
        self.labels.append(label)
        self.domains.append(domain)

    def read(self, row: int) -> Image.Image:
        return read_image(self.paths[row]) if self.images is None else self.images[row]

    def place(self, row: int) -> str:
        """Where the user finds this image."""
        if self.lines is None:
            return self.paths[row]
        return f"row {self.lines[row]}" + (f", {self.paths[row]}" if self.paths[row] else "")


def joined(name: str, parts: Sequence[Listing]) -> Listing:
    """One after another. A column that a part lacks is empty there."""
    if len(parts) == 1:
        return parts[0]
    if any(part.images is not None for part in parts):
        raise UserError("A table that holds its images is read alone. Give one at a time.")
    found = Listing(name, columns={title: [] for part in parts for title in part.columns})
    for part in parts:
        found.paths += part.paths
        found.problems += part.problems
        for title, values in found.columns.items():
            values += part.columns.get(title) or [""] * len(part.paths)
    return found
