"""What `evaluate` found, as text and as a page."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from unseen.report.charts import MOST_LINES, reliability_chart, roc_chart
from unseen.report.page import fill_page
from unseen.report.tables import MOST_CLASS_ROWS
from unseen.stats.curves import ReliabilityPoint, RocPoint
from unseen.stats.metrics import METRICS
from unseen.support import notebook
from unseen.support.tables import Grid, percent, render, with_interval, wrap

Scores = dict[str, Any]
_HEADINGS = {name: metric.heading for name, metric in METRICS.items()}
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
_MOST_CLASSES_IN_A_MATRIX = 15


class Evaluation(dict[str, Any]):
    """What `evaluate --json` prints. Print it for the tables."""

    def __repr__(self) -> str:
        notes = "\n".join(map(wrap, self["notes"]))
        return "\n\n".join(filter(None, [notes, render(self._grids())]))

    def _repr_html_(self) -> str:
        return notebook.fragment(*self["notes"], *self._grids())

    def _grids(self) -> list[Grid]:
        grids = list(_grids(self))
        if (counts := _confusion(self)) is not None:
            rows = [[str(name), *map(str, line)] for name, line in counts.iterrows()]
            grids.append(Grid("Images by true class and answer", ["True \\ answer", *counts], rows))
        return grids


def evaluation_page(scores: Scores, title: str) -> str:
    curves = TypeAdapter(dict[str, list[RocPoint]]).validate_python(scores["roc"])
    reliability = TypeAdapter(list[ReliabilityPoint]).validate_python(scores["reliability"])
    charts = [roc_chart(dict(list(curves.items())[:MOST_LINES]))] if curves else []
    return fill_page(
        "evaluation.html",
        title=title,
        notes=scores["notes"],
        grids=list(_grids(scores)),
        charts=[*charts, reliability_chart(reliability, scores["positive"])],
        confusion=_confusion(scores),
    )


def _grids(scores: Scores) -> Iterator[Grid]:
    named = [(name + " *" * one["source"], one) for name, one in scores["domains"].items()]
    named += [("all", scores), (f"worst ({scores['worst']['domain']})", scores["worst"])]
    if scores["new_images"]:
        named.append(("never trained on", scores["new_images"]))
    metric, is_binary = scores["metric"], scores["positive"] is not None
    notes = [f"The worst domain is that of the lowest {METRICS[metric].words}."]
    if any(one["source"] for one in scores["domains"].values()):
        notes.append("* A training domain.")
    headings = {metric: _HEADINGS[metric]} | _HEADINGS
    yield _grid("Scores (%), with 95% intervals", "Domain", named, headings, notes)

    means = "" if is_binary else ", as means over the classes"
    grid = _grid(f"Sensitivity and specificity of the labels (%){means}", "Domain", named, _RATES)
    for line, (_, one) in zip(grid.rows, named, strict=True):
        line += [percent(one["calibration_error"]), percent(one["unfamiliar"])]
    grid.header.extend(["Calibration error", "Unfamiliar"])
    yield grid
    if scores["threshold"] is not None and not scores["operating_point"]:
        title = f"The same at the sources' best threshold, {scores['threshold']:.3f}"
        at_threshold = [(name, one | one["at_threshold"]) for name, one in named]
        yield _grid(title, "Domain", at_threshold, _RATES, ["predict does not apply this one."])

    classes = sorted(scores["classes"].items(), key=lambda item: item[1]["sensitivity"])
    more = ["--json gives every class."] * (len(classes) > MOST_CLASS_ROWS)
    of_a_class = {"sensitivity": "Recall", "precision": "Precision", "auroc": "AUROC"}
    title = "Each class (%), the weakest first"
    yield _grid(title, "Class", classes[:MOST_CLASS_ROWS], of_a_class, more)
    for column, parts in scores["subgroups"].items():
        shown = {metric: _HEADINGS[metric]} | (_RATES if is_binary else {"accuracy": "Accuracy"})
        yield _grid(f"Scores (%) by {column}", column, parts.items(), shown)


def _grid(
    title: str,
    corner: str,
    named: Iterable[tuple[str, Scores]],
    headings: dict[str, str],
    notes: Iterable[str] = (),
) -> Grid:
    def cell(one: Scores, key: str) -> str:
        return with_interval(one[key], *(one["intervals"][key] or ()))

    rows = [
        [name, str(one["images"]), *(cell(one, key) for key in headings)] for name, one in named
    ]
    return Grid(title, [corner, "Images", *headings.values()], rows, list(notes))


def _confusion(scores: Scores) -> pd.DataFrame | None:
    if len(known := scores["model_classes"]) > _MOST_CLASSES_IN_A_MATRIX:
        return None
    names = [*known, *(f"{name} (unknown)" for name in scores["unknown_classes"])]
    return pd.DataFrame(scores["confusion"], names, known)
