"""What some data holds and what is wrong with it, as numbers and as a screen of text."""

import shutil
import textwrap
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rich.cells import cell_len

from unseen.data.checks import refusal, summarise
from unseen.data.dataset import Dataset, Problem
from unseen.data.load import examine
from unseen.data.options import DataOptions
from unseen.support import notebook
from unseen.support.progress import printable
from unseen.support.tables import Grid, aligned

_MOST_ROWS = 70
_LARGEST_SHOWN, _SMALLEST_SHOWN = 15, 5
_LONGEST_NAME = 28
_TITLES = {"class": "Classes", "labels": "Labels", "grade": "Grades", "number": "Number"}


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
        """For each domain, its usable images of each class, label, grade or range of numbers."""
        names, counts = _counted(self.data)
        return {
            domain: {names[code]: int(row[code]) for code in np.flatnonzero(row)}
            for domain, row in zip(self.data.domains, counts, strict=True)
        }

    @property
    def problems(self) -> tuple[Problem, ...]:
        return self.data.problems

    def as_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"images": self.images, "domains": self.domains}
        if self.data.target != "class":
            found |= {"target": self.data.target, "outputs": list(self.data.outputs)}
        return found | self._further_counts() | {"problems": list(map(asdict, self.problems))}

    def _further_counts(self) -> dict[str, int]:
        data = self.data
        counts = {"groups": len(np.unique(data.group.codes)) if data.group else 0}
        counts["test_images"] = len(data.test or ())
        return {name: count for name, count in counts.items() if count}

    def _sentences(self) -> list[str]:
        data = self.data
        lost = sum(problem.left_out for problem in self.problems if problem.kind != "test_split")
        outputs = data.outputs[0] if data.target == "number" else len(data.outputs)
        facts = {"Images": len(data), "Domains": len(data.domains), _TITLES[data.target]: outputs}
        facts |= {n.replace("_", " ").capitalize(): c for n, c in self._further_counts().items()}
        facts |= {"Left out": lost} if lost else {}
        heading = printable(" ".join(f"{name}: {value}." for name, value in facts.items()))
        if self.refusal:
            verdict = f"Training would refuse this data. {self.refusal.splitlines()[-1]}"
        elif self.problems:
            verdict = "None of these stops training. --json lists every finding."
        else:
            verdict = "No problems found."
        return [heading, *summarise(self.problems), verdict]

    def __str__(self) -> str:
        width, (heading, *findings) = shutil.get_terminal_size().columns, self._sentences()
        parts = [_wrapped(heading, width), _counts(self.data, width)]
        parts += (_wrapped(text, width) for text in findings)
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        data, (heading, *findings) = self.data, self._sentences()
        if max(len(data.classes), len(data.domains)) > _MOST_ROWS or data.target_values is not None:
            return notebook.fragment(str(self))
        counts = zip(data.classes, data.counts().T.tolist(), strict=True)
        rows = [[name, *map(str, row), str(sum(row))] for name, row in counts]
        grid = Grid("Images", ["", *data.domains, "total"], rows)
        return notebook.fragment(heading, grid, *findings)


def inspect(data: Any, **reading: Any) -> Inspection:
    """Count and check some data. Unlike `load_data`, it is not stopped by bad rows.

    Args:
        data: What `load_data` takes.
        **reading: The other arguments of `load_data`.

    Returns:
        The counts and the problems. Print it, or read its `images`, `domains` and `problems`.

    Example:
        >>> print(inspect("scans.csv", target="labels"))
    """
    options = DataOptions(**reading)
    found = examine(data, options)
    return Inspection(found, None if found is data else refusal(found, options.skip_bad))


def _counted(data: Dataset) -> tuple[tuple[str, ...], np.ndarray]:
    """Names, and how many images each domain (a row) has of each. Some have several labels."""
    if data.target != "labels":
        return data.classes, data.counts()
    present = data.truth == 1
    counts = np.zeros((len(data.domains), len(data.outputs) + 1), np.int64)
    np.add.at(counts, data.domain.codes, np.column_stack([present, ~present.any(1)]))
    return (*data.outputs, "(no label)"), counts


def _counts(data: Dataset, width: int) -> str:
    """Classes by domains, or the other way round, or else each on its own."""
    if not len(data):
        return ""
    if data.target == "number":
        return _ranges(data)
    (kinds, counts), sizes = _counted(data), np.bincount(data.domain.codes)
    total = "images" if data.target == "labels" else "total"
    ways = [
        (kinds, data.domains, counts.T, counts.sum(0), sizes),
        (data.domains, kinds, counts, sizes, counts.sum(0)),
    ]
    for names, header, cells, of_rows, of_columns in ways:
        if 3 * len(header) < width:
            rows = _some(names, np.column_stack([cells, of_rows]).tolist())
            last = [total, *of_columns.tolist(), len(data)]
            text = aligned([["", *map(_short, header), total], *rows, last])
            if max(map(cell_len, text.split("\n"))) <= width:
                return text
    plural = _TITLES[data.target].lower()
    titles = ([plural, "domains", "images"], ["domains", plural, "images"])
    return "\n\n".join(
        aligned([title, *_some(names, np.column_stack([(cells > 0).sum(1), totals]).tolist())])
        for title, (names, _, cells, totals, _) in zip(titles, ways, strict=True)
    )


def _ranges(data: Dataset) -> str:
    def row(values: np.ndarray) -> list[Any]:
        return [*(f"{end:.6g}" for end in np.quantile(values, np.linspace(0, 1, 5))), len(values)]

    rows = [row(data.truth[data.domain.codes == code]) for code in range(len(data.domains))]
    header = ["", "least", "25%", "median", "75%", "most", "images"]
    return aligned([header, *_some(data.domains, rows), ["total", *row(data.truth)]])


def _some(names: tuple[str, ...], rows: list[list[Any]]) -> list[list[Any]]:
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
