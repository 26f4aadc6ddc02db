"""Curves, as coordinates for the page to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from more_itertools import map_reduce

from unseen.report.scores import Row
from unseen.stats.curves import ReliabilityPoint, RocPoint
from unseen.support.errors import listing

MOST_LINES = 8
_MOST_POINTS = 60
_LOGGED = {"source_accuracy": ("Source validation accuracy (%)", 100), "loss": ("Training loss", 1)}


@dataclass(frozen=True)
class Line:
    """Each part is SVG points in a box of 100 by 100."""

    name: str
    strokes: list[str]
    band: str = ""
    dots: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    across: tuple[str, str, str]
    """The axis's start, name and end."""
    up: tuple[str, str] = ("0", "100")
    is_square: bool = True


def roc_chart(curves: Mapping[str, Sequence[RocPoint]]) -> Chart:
    lines = []
    for name, curve in curves.items():
        middle = [(1 - point.specificity.mean, point.sensitivity.mean) for point in curve]
        upper = [(1 - point.specificity.mean, point.sensitivity.high) for point in curve]
        lower = [(1 - point.specificity.mean, point.sensitivity.low) for point in curve]
        lines.append(
            Line(name, [svg_points([(0, 0), *middle])], svg_points([*upper, *lower[::-1]]))
        )
    return Chart("ROC: sensitivity (%)", lines, ("100", "specificity (%)", "0"))


def reliability_chart(curve: Sequence[ReliabilityPoint], positive: str | None) -> Chart:
    middle, upper, lower = (
        [(point.confidence, getattr(point.correct, part)) for point in curve]
        for part in ("mean", "high", "low")
    )
    drawn = svg_points(middle)
    line = Line("All images", [drawn], svg_points([*upper, *lower[::-1]]), dots=drawn)
    if positive is None:
        return Chart(
            "Reliability: labels that are right (%)", [line], ("0", "confidence (%)", "100")
        )
    title = f"Reliability: images that are {positive} (%)"
    return Chart(title, [line], ("0", "its probability (%)", "100"))


def training_charts(row: Row) -> list[Chart]:
    """A colour for each fold, and a stroke for each of its seeds."""
    folds = map_reduce(row.runs, lambda run: f"without {listing(run.record.holdout, 2)}")
    logs = {
        name: [pd.DataFrame(run.metrics()) for run in runs]
        for name, runs in list(folds.items())[:MOST_LINES]
    }
    charts = []
    for key, (title, scale) in _LOGGED.items():
        series = {
            name: [_logged(log, key) * (1, scale) for log in each] for name, each in logs.items()
        }
        strokes = [stroke for each in series.values() for stroke in each]
        if any(len(stroke) > 1 for stroke in strokes):
            everything = np.concatenate(strokes)
            (_, low), (steps, high) = everything.min(axis=0), everything.max(axis=0)
            size = max(steps, 1), (high - low) or 1
            lines = [
                Line(name, [svg_points((stroke - (0, low)) / size) for stroke in each])
                for name, each in series.items()
            ]
            ends = f"{low:.3g}", f"{high:.3g}"
            charts.append(Chart(title, lines, ("0", "step", f"{steps:.0f}"), ends, is_square=False))
    return charts


def _logged(log: pd.DataFrame, key: str) -> np.ndarray:
    values = log.reindex(columns=["step", key]).to_numpy(float)
    values = values[np.isfinite(values[:, 1])]
    kept = np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS))
    return values[kept.round().astype(int)]


def svg_points(shares: Sequence[tuple[float, float]] | np.ndarray) -> str:
    return " ".join(f"{100 * across:.1f},{100 * (1 - up):.1f}" for across, up in shares)
