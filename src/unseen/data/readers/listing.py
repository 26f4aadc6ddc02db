"""What a reader found, before any image is decoded."""

from dataclasses import dataclass, field

from unseen.data.dataset import Images, Problem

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

    def place(self, row: int) -> str:
        """Where the user finds this image."""
        if self.lines is None:
            return self.paths[row]
        return f"row {self.lines[row]}" + (f", {self.paths[row]}" if self.paths[row] else "")
