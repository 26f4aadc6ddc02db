"""What some data holds and what is wrong with it, as numbers and as a screen of text."""

import shutil
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from unseen.data.checks import summarise
from unseen.data.dataset import Dataset, Problem
from unseen.data.load import Request, examine, obstacle
from unseen.support import notebook
from unseen.support.progress import printable
from unseen.support.tables import Grid, aligned

_MOST_ROWS = 70
_LARGEST_SHOWN, _SMALLEST_SHOWN = 15, 5
_LONGEST_NAME = 28


@dataclass(frozen=True, repr=False)
class Inspection:
    data: Dataset
    """The images that can be used."""
    refusal: str | None
    """Why training would refuse this data, if it would."""

    @property
    def images(self) -> int:
        return len(self.data)

    @property
    def domains(self) -> dict[str, dict[str, int]]:
        """The number of usable images of each class, in each domain."""
        return {
            domain: {self.data.classes[code]: int(row[code]) for code in np.flatnonzero(row)}
            for domain, row in zip(self.data.domains, self.data.counts(), strict=True)
        }

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.data.problems

    def as_dict(self) -> dict[str, Any]:
        problems = [asdict(problem) for problem in self.problems]
        return {"images": self.images, "domains": self.domains, "problems": problems}

    def _sentences(self) -> list[str]:
        data = self.data
        lost = sum(problem.left_out for problem in self.problems)
        heading = (
            f"Images: {len(data)}. Domains: {len(data.domains)}. Classes: {len(data.classes)}."
        )
        if self.refusal:
            verdict = f"Training would refuse this data. {self.refusal.splitlines()[-1]}"
        elif self.problems:
            verdict = "None of these stops training. --json lists every finding."
        else:
            verdict = "No problems found."
        return [heading + f" Left out: {lost}." * bool(lost), *summarise(self.problems), verdict]

    def __str__(self) -> str:
        width, (heading, *findings) = shutil.get_terminal_size().columns, self._sentences()
        parts = [heading, _counts(self.data, width), *(_wrapped(text, width) for text in findings)]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        data, (heading, *findings) = self.data, self._sentences()
        if max(len(data.classes), len(data.domains)) > _MOST_ROWS:
            return notebook.fragment(str(self))
        counts = zip(data.classes, data.counts().T.tolist(), strict=True)
        rows = [[name, *map(str, row), str(sum(row))] for name, row in counts]
        grid = Grid("Images", ["", *data.domains, "total"], rows)
        return notebook.fragment(heading, grid, *findings)


def inspect(data: Any, **reading: Any) -> Inspection:
    """Count and check the data. Takes the arguments of `load_data`, and bad rows do not stop it."""
    request = Request(**reading)
    survey = examine(data, request)
    return Inspection(survey.data, obstacle(survey, request.skip_bad))


def _counts(data: Dataset, width: int) -> str:
    """Classes by domains, or the other way round, or else each on its own."""
    if not len(data):
        return ""
    counts = data.counts()
    ways = [(data.classes, data.domains, counts.T), (data.domains, data.classes, counts)]
    for names, header, cells in ways:
        if 3 * len(header) < width:
            rows = [[*row, sum(row)] for row in cells.tolist()]
            total = ["total", *cells.sum(0).tolist(), len(data)]
            text = aligned([["", *map(_short, header), "total"], *_some(names, rows), total])
            if max(map(cell_len, text.split("\n"))) <= width:
                return text
    titles = (["class", "domains", "images"], ["domain", "classes", "images"])
    return "\n\n".join(
        aligned([title, *_some(names, np.stack([(cells > 0).sum(1), cells.sum(1)], 1).tolist())])
        for title, (names, _, cells) in zip(titles, ways, strict=True)
    )


def _some(names: tuple[str, ...], rows: list[list[int]]) -> list[list[Any]]:
    """Every row or, of very many, the largest and the smallest, with the rest summed up."""
    named: list[list[Any]] = [[_short(name), *row] for name, row in zip(names, rows, strict=True)]
    if len(named) <= _MOST_ROWS:
        return named
    named.sort(key=lambda row: -row[-1])
    rest = named[_LARGEST_SHOWN:-_SMALLEST_SHOWN]
    gap = [f"{len(rest)} more (--json)", *[""] * (len(rows[0]) - 1), sum(row[-1] for row in rest)]
    return [*named[:_LARGEST_SHOWN], gap, *named[-_SMALLEST_SHOWN:]]


def _short(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _wrapped(text: str, width: int) -> str:
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in printable(text).split("\n"):
        wrapper.subsequent_indent = "    " * line.startswith(" ")
        lines.append(wrapper.fill(line))
    return "\n".join(lines)
