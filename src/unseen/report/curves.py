"""Training curves, as coordinates for the page to draw."""

import math
from dataclasses import dataclass

import numpy as np

from unseen.report.scores import Row

_MOST_RUNS = 12
_MOST_POINTS = 60
_MEASURES = {"source_accuracy": "Source validation accuracy (%)", "loss": "Training loss"}


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[str]
    """One run each, as SVG points in a box of 100 by 100."""
    low: str
    high: str
    steps: int


def charts_of(row: Row) -> list[Chart]:
    runs = [run.metrics() for run in row.runs[:_MOST_RUNS]]
    charts = []
    for key, title in _MEASURES.items():
        scale = 100 if key == "source_accuracy" else 1
        series = [
            np.array(values, dtype=float)
            for records in runs
            if (values := [(r["step"], scale * r[key]) for r in records if _finite(r.get(key))])
        ]
        if any(len(line) > 1 for line in series):
            charts.append(_chart(title, series))
    return charts


def _finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _chart(title: str, series: list[np.ndarray]) -> Chart:
    everything = np.concatenate(series)
    (_, low), (steps, high) = everything.min(axis=0), everything.max(axis=0)
    lines = []
    for line in series:
        kept = np.unique(np.linspace(0, len(line) - 1, _MOST_POINTS).round().astype(int))
        across = 100 * line[kept, 0] / max(steps, 1)
        down = 100 * (high - line[kept, 1]) / ((high - low) or 1)
        lines.append(" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True)))
    return Chart(title, lines, f"{low:.3g}", f"{high:.3g}", int(steps))
