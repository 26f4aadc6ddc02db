"""A table of finished text, and its forms: plain, Markdown, CSV and LaTeX."""

import io
import math
import re
import statistics
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rich.cells import cell_len

from unseen.support.errors import unknown_name
from unseen.support.files import slug, write_rows

WIDTH = 100
EMPTY = "n/a"
_ROUNDING_ERROR = 1e-9
Rivals = Literal["rows", "columns"]
_TURNED: dict[Rivals, Rivals] = {"rows": "columns", "columns": "rows"}


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    rivals: Rivals | None = None
    """Which of the two are scored against each other, the highest being the best."""

    def transposed(self, corner: str) -> "Grid":
        header, *rows = (list(line) for line in zip(self.header, *self.rows, strict=True))
        rivals = self.rivals and _TURNED[self.rivals]
        return Grid(self.title, [corner, *header[1:]], rows, self.notes, rivals)

    def best_cells(self) -> set[tuple[int, int]]:
        """The row and column of each score that no rival's exceeds, as printed."""
        contests: dict[int, dict[tuple[int, int], float]] = {}
        for row, cells in enumerate(self.rows if self.rivals else ()):
            for column, cell in enumerate(cells[1:], 1):
                if score := re.match(r"\d+\.\d+", cell):
                    contest = contests.setdefault(column if self.rivals == "rows" else row, {})
                    contest[row, column] = float(score[0])
        contested = (scores for scores in contests.values() if len(scores) > 1)
        return {at for scores in contested for at in scores if scores[at] == max(scores.values())}


def percent(fraction: float | None) -> str:
    """To one decimal. Only all is 100.0, and only nothing is 0.0."""
    if fraction is None:
        return EMPTY
    if _ROUNDING_ERROR < fraction < 1 - _ROUNDING_ERROR:
        fraction = min(max(fraction, 0.001), 0.999)
    return f"{100 * fraction:.1f}"


def figure(number: float) -> str:
    """In its own unit, to at least three digits."""
    decimals = 2 - math.floor(math.log10(abs(number))) if number else 0
    return f"{number:.{max(decimals, 0)}f}" if -9 < decimals < 9 else f"{number:.3g}"


def roughly(fraction: float) -> str:
    """A whole percentage, unless rounding would make it all or nothing."""
    if 0 < fraction <= 0.005 or 0.995 <= fraction < 1:
        return f"{percent(fraction)}%"
    return f"{fraction:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ends(low: float, high: float) -> tuple[str, str]:
    """Of an interval, in percent: whole points, rounded outwards, unless it is narrow."""
    if high - low < 0.04:
        return percent(low), percent(high)
    return str(math.floor(100 * low)), str(math.ceil(100 * high))


def with_interval(mean: float | None = None, low: float = 0, high: float = 1) -> str:
    return EMPTY if mean is None else f"{percent(mean)} [{', '.join(ends(low, high))}]"


def with_error(trials: Sequence[float]) -> str:
    """The protocol's mean ± standard error, which divides by the number of trials twice."""
    if not trials:
        return EMPTY
    error = statistics.pstdev(trials) / math.sqrt(len(trials))
    return f"{percent(statistics.fmean(trials))} ± {100 * error:.1f}"


def points(difference: float) -> str:
    return f"{round(100 * difference, 1) + 0.0:+.1f}"


def render(grids: Sequence[Grid], form: str = "text") -> str:
    if form not in _FORMS:
        raise unknown_name("format", form, _FORMS)
    text = "\n\n".join(_FORMS[form](grid) for grid in grids)
    return _with_distinct_labels(text) if form == "latex" else text


def wrap(text: str) -> str:
    indent = "  " * text.startswith("- ")
    whole_words: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.fill(_printable(text), WIDTH, subsequent_indent=indent, **whole_words)


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """Plain columns: the first to the left, and the others to the right."""
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        others = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *others]).rstrip())
    return "\n".join(lines)


def inert(value: object) -> str:
    """Users' words, with nothing left that Markdown or HTML would act on but our commands."""
    plain = _printable(str(value)).replace("&", "&amp;").replace("<", "&lt;")
    signs = r"(`unseen [a-z -]+`)|[\\`*\[\]|#$~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(signs, lambda found: found[1] or f"\\{found[0]}", plain)


def _printable(text: str) -> str:
    """A name cannot break a line or steer the terminal."""
    return "".join(sign if sign.isprintable() else " " for sign in text)


def _text(grid: Grid) -> str:
    lines = [[_printable(cell) for cell in line] for line in [grid.header, *grid.rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])

    # Columns that do not fit continue below, under the first column again.
    blocks: list[list[int]] = [[]]
    for column in range(1, len(widths)):
        if blocks[-1] and widths[0] + sum(widths[c] + 2 for c in [*blocks[-1], column]) > WIDTH:
            blocks.append([])
        blocks[-1].append(column)

    body = "\n\n".join(
        aligned([[line[column] for column in [0, *block]] for line in lines]) for block in blocks
    )
    notes = "\n".join(map(wrap, grid.notes))
    return "\n\n".join(filter(None, [wrap(grid.title), body, notes]))


def markdown(grid: Grid) -> str:
    lines = [[inert(cell) for cell in line] for line in [grid.header, *grid.rows]]
    lines.insert(1, ["---", *["---:"] * (len(grid.header) - 1)])
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    notes = "\n".join(f"- {inert(note)}" for note in grid.notes)
    title = grid.title and f"### {inert(grid.title)}"
    return "\n\n".join(filter(None, [title, table, notes]))


def _csv(grid: Grid) -> str:
    stream = io.StringIO()
    write_rows(stream, [["Table", *grid.header], *([grid.title, *row] for row in grid.rows)])
    return stream.getvalue().removesuffix("\n")


_TEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[]*"}  # after a line break, these would be arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)
_MINUS = re.compile(r"(?:^|(?<=[\s(=])|(?<=\[\}))-(?=\d)")


def _latex(grid: Grid) -> str:
    def escape(text: str) -> str:
        return _MINUS.sub("$-$", _printable(text).translate(_TEX))

    lines = [list(map(escape, line)) for line in [grid.header, *grid.rows]]
    for row, column in grid.best_cells():
        lines[row + 1][column] = rf"\textbf{{{lines[row + 1][column]}}}"
    header, *rows = (" & ".join(line) + r" \\" for line in lines)
    return "\n".join(
        [
            *(f"% {_printable(note)}" for note in grid.notes),
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{escape(grid.title)}}}",
            rf"\label{{tab:{slug(grid.title).replace('_', '-')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def _with_distinct_labels(text: str) -> str:
    """The tables of several comparisons may have one title."""
    seen: Counter[str] = Counter()

    def numbered(label: re.Match[str]) -> str:
        seen[label[0]] += 1
        return label[0] if seen[label[0]] == 1 else f"{label[0]}-{seen[label[0]]}"

    return re.sub(r"\\label\{[^}]*", numbered, text)


_FORMS: dict[str, Callable[[Grid], str]] = {
    "text": _text,
    "markdown": markdown,
    "csv": _csv,
    "latex": _latex,
}
