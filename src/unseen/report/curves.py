"""Training curves, as coordinates for the page to draw."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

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
    runs = [pd.DataFrame(run.metrics()) for run in row.runs[:_MOST_RUNS]]
    charts = []
    for key, title in _MEASURES.items():
        scale = (1, 100 if key == "source_accuracy" else 1)
        logged = (run[["step", key]].to_numpy(float) * scale for run in runs if key in run)
        series = [line[np.isfinite(line[:, 1])] for line in logged]
        if any(len(line) > 1 for line in series):
            charts.append(_chart(title, list(filter(len, series))))
    return charts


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
