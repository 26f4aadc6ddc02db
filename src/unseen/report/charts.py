"""Charts, drawn by matplotlib as SVG for a page to hold."""

import io
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unseen.stats.curves import ReferralCurve, ReliabilityPoint, RocPoint
from unseen.stats.intervals import Interval
from unseen.stats.metrics import Answers

Colours = Mapping[str, str]
_PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#7b5ab5", "#8c564b", "#8a9a00", "#b01850"),
)
CLASS_PALETTE = (
    *("#332288", "#c9b037", "#117733", "#ee6677", "#44bbcc"),
    *("#882255", "#99cc66", "#666666", "#aa44cc", "#ff9955"),
)
"""Unlike the sites' colours, so that a class is not taken for a site."""
MOST_LINES = len(_PALETTE)
INK, GREY = "#1c2430", "#9aa3af"
_WIDTH = 4.6
_MOST_BARS = 120
_GUIDE = {"color": INK, "linewidth": 1, "linestyle": (0, (4, 3))}
_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, so it has every script's letters.
    "svg.hashsalt": "unseen",
    "text.parse_math": False,
    "font.size": 10.5,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "grid.color": "#e8ebef",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


@dataclass
class Chart:
    title: str
    note: str = ""
    legend: dict[str, str] = field(default_factory=dict)
    svg: str = ""


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    """The edges of a band. Bands are drawn only where there are one or two, as more would merge."""
    dots: bool = False
    mark: tuple[float, float] | None = None
    """One point to stress."""


@dataclass(frozen=True)
class Range:
    name: str
    interval: Interval
    text: str
    """The figures, as the table gives them."""
    colour: str = INK
    ring: float | None = None
    """A second value to show beside it."""


def colours_of(names: Iterable[str], palette: Sequence[str] = _PALETTE) -> dict[str, str]:
    """Colours for the first names. Charts draw the others in grey, or leave them out."""
    return dict(zip(names, palette, strict=False))


def line_chart(
    title: str,
    lines: Sequence[Line],
    xlabel: str,
    ylabel: str,
    colours: Colours | None = None,
    note: str = "",
    guide: Sequence[tuple[float, float]] = (),
    **limits: tuple[float, float | None],
) -> Chart:
    """`guide` is the ends of a dashed line, and `limits` are `xlim` and `ylim`."""
    colours = colours or colours_of(dict.fromkeys(line.name for line in lines))
    legend = {line.name: colours.get(line.name, INK) for line in lines}
    with _drawing(chart := Chart(title, note, legend), 3.2) as axes:
        has_bands = sum(line.low is not None for line in lines) <= 2
        for line in lines:
            colour = legend[line.name]
            axes.plot(line.x, line.y, color=colour, marker="o" * line.dots, ms=4, clip_on=False)
            if has_bands and line.low is not None:
                axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.15, lw=0)
            if line.mark:
                axes.plot(*line.mark, "o", color=colour, ms=9, mec="white", clip_on=False, zorder=3)
        if guide:
            axes.plot(*zip(*guide, strict=True), **_GUIDE)
        axes.set(xlabel=xlabel, ylabel=ylabel, **limits)
        axes.grid()
    return chart


def interval_chart(
    title: str, ranges: Sequence[Range], xlabel: str, guide: float, note: str, **limits: Any
) -> Chart:
    """A row for each range, in percent, and a dashed line at `guide`."""
    with _drawing(chart := Chart(title, note), 0.65 + 0.4 * len(ranges), left=0.2) as axes:
        across = {"transform": axes.get_yaxis_transform(), "va": "bottom", "size": 10}
        across["bbox"] = {"color": "white", "pad": 0}
        for at, each in enumerate(ranges):
            mean, low, high = 100 * np.array(list(vars(each.interval).values()))
            look = {"color": each.colour, "clip_on": False}
            axes.plot([low, high], [at, at], linewidth=3, solid_capstyle="butt", **look)
            axes.plot(mean, at, "o", ms=8, **look)
            if each.ring is not None:
                axes.plot(100 * each.ring, at, "o", ms=8, mfc="none", **look)
            axes.text(0, at - 0.2, _shortened(each.name), **across)
            axes.text(1, at - 0.2, each.text, ha="right", **across)
        axes.axvline(100 * guide, **_GUIDE)
        axes.set(xlabel=xlabel, ylim=(len(ranges) - 0.65, -0.7), yticks=[], **limits)
        axes.spines.left.set_visible(False)
        axes.grid(axis="x")
    return chart


def scatter_chart(
    title: str, points: ArrayLike, names: Sequence[str], colours: Colours, note: str
) -> Chart:
    """For a plane whose axes have no unit."""
    legend = {name: colour for name, colour in colours.items() if name in names}
    legend |= {"all others": GREY} if set(names) - set(legend) else {}
    with _drawing(chart := Chart(title, note, legend), 4, left=0.3, bottom=0.3) as axes:
        axes.scatter(*np.transpose(points), 16, [colours.get(name, GREY) for name in names], lw=0)
        axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
    return chart


def number_charts(sites: Mapping[str, ArrayLike], colours: Colours | None = None) -> list[Chart]:
    """From each site's `points_of`: the answers against the truth, and their intervals."""
    colours, points = colours or colours_of(sites), {k: np.array(v) for k, v in sites.items()}
    legend, every = {name: colours[name] for name in sites}, np.vstack(list(points.values()))
    ends = every[:, :2].min(), every[:, :2].max()
    scale = "log" if 0 < 30 * ends[0] < ends[1] else "linear"
    note = "A dot is an image. An exact answer lies on the dashed line."
    with _drawing(
        answers := Chart("The answer against the true number", note, legend), 3.8
    ) as axes:
        for name, (true, said, _, _) in ((name, each.T) for name, each in points.items()):
            axes.scatter(true, said, 12, legend[name], lw=0, alpha=0.7)
        axes.plot(ends, ends, **_GUIDE)
        axes.set(xlabel="True number", ylabel="Answer", xscale=scale, yscale=scale)
        _plain_ticks(axes)
    note = (
        "A bar is one image's interval, and a dot its true number. A black dot is outside its "
        "interval. Each site's images are in the order of their answers."
    )
    with _drawing(intervals := Chart("Do the intervals hold?", note, legend), 3.8) as axes:
        for at, (name, each) in enumerate(points.items()):
            ordered = each[each[:, 1].argsort()][:: -(-len(each) * len(points) // _MOST_BARS)]
            (true, _, low, high), x = ordered.T, at + np.linspace(0.05, 0.95, len(ordered))
            axes.vlines(x, low, high, legend[name], alpha=0.35)
            axes.scatter(
                x, true, 9, np.where((low <= true) & (true <= high), legend[name], INK), lw=0
            )
        axes.set(xticks=[], xlabel="Images", ylabel="Number", yscale=scale)
        _plain_ticks(axes)
    return [answers, intervals]


def grade_chart(sites: Mapping[str, Answers], grades: Sequence[str], colours: Colours) -> Chart:
    lines = []
    for site, answers in ((site, each) for site, each in sites.items() if site in colours):
        true = np.unique(answers.labels)
        means = [answers.predicted[answers.labels == grade].mean() for grade in true]
        lines.append(Line(site, true, means, dots=True))
    note = "A site above the dashed line is graded too high, and one below it too low."
    step, top = -(-len(grades) // 8), len(grades) - 1
    ticks: Any = {f"{axis}ticks": range(0, len(grades), step) for axis in "xy"}
    ticks |= {f"{axis}ticklabels": [_shortened(n)[:7] for n in grades[::step]] for axis in "xy"}
    title, axes = "The mean answer for each true grade", ("True grade", "Mean answer")
    return line_chart(title, lines, *axes, colours, note, [(0, 0), (top, top)], **ticks)


def _plain_ticks(axes: Any) -> None:
    """A log axis writes its powers as mathematics, which is turned off."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")
    axes.grid()


def roc_chart(curves: Mapping[str, Sequence[RocPoint]], colours: Colours | None = None) -> Chart:
    lines = []
    for name, curve in curves.items():
        points: list[tuple[float, ...]] = [(0, 0, 0, 0)]
        points += [(1 - each.specificity.mean, *vars(each.sensitivity).values()) for each in curve]
        lines.append(Line(name, *100 * np.transpose(points)))
    note = "What each threshold on the probability would give. The dashed line is guessing."
    axes = "False positive rate (%)", "True positive rate (%)"
    return _square("ROC curves", lines, *axes, colours, note)


def reliability_chart(curve: Sequence[ReliabilityPoint], positive: str | None) -> Chart:
    points = [(each.confidence, *vars(each.correct).values()) for each in curve]
    stated, true, low, high = 100 * np.reshape(points, (-1, 4)).T
    axes = ("Confidence (%)", "Answers that are right (%)")
    if positive is not None:
        axes = (f"Probability of {_shortened(positive)} (%)", "Images that are of that class (%)")
    note = "A probability is honest where it lies on the dashed line. The band is a 95% interval."
    line = Line("All images", stated, true, low, high, dots=True)
    return _square("Can its probabilities be believed?", [line], *axes, {line.name: INK}, note)


def referral_chart(
    curves: Mapping[str, ReferralCurve], max_error: float, colours: Colours | None = None
) -> Chart:
    lines = []
    for name, curve in curves.items():
        share, error = curve.chosen
        mark = None if error is None else (100 * share, 100 * error)
        x, y = (100 * np.array(part) for part in (curve.referred, curve.error))
        lines.append(Line(name, x, y, mark=mark))
    return line_chart(
        "Errors against the share of images sent to a person",
        lines,
        "Images referred (%)",
        "Error among the answers (%)",
        colours,
        "The least clear images are referred first. A dot marks what the model's threshold gave, "
        f"and the dashed line the {100 * max_error:g}% error that it was set for.",
        guide=[(0, 100 * max_error), (100, 100 * max_error)],
        xlim=(0, 100),
        ylim=(0, None),
    )


def _square(
    title: str, lines: list[Line], xlabel: str, ylabel: str, colours: Colours | None, note: str
) -> Chart:
    diagonal = [(0, 0), (100, 100)]
    return line_chart(
        title, lines, xlabel, ylabel, colours, note, diagonal, xlim=(0, 100), ylim=(0, 100)
    )


def _shortened(name: str) -> str:
    name = "".join(sign if sign.isprintable() else " " for sign in name)
    return name if len(name) <= 34 else f"{name[:20]}…{name[-13:]}"


@contextmanager
def _drawing(chart: Chart, height: float, left: float = 0.65, bottom: float = 0.5) -> Iterator[Any]:
    """Yield axes, and then fill in `chart.svg`. The margins, in inches, spare a slow layout."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support")
        figure, file = Figure((_WIDTH, height)), io.StringIO()
        box = left / _WIDTH, bottom / height, 1 - (left + 0.2) / _WIDTH, 1 - (bottom + 0.1) / height
        yield figure.add_axes(box)
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", metadata=unsigned)
    chart.svg = file.getvalue()[file.getvalue().index("<svg") :]
