"""What `evaluate` found, as text and as a page."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from unseen.model.requirements import ERROR, FAIL, PASS
from unseen.report.charts import MOST_LINES, referral_chart, reliability_chart, roc_chart
from unseen.stats.curves import ReferralCurve, ReliabilityPoint, RocPoint
from unseen.stats.metrics import METRICS
from unseen.support import notebook
from unseen.support.errors import listing
from unseen.support.pages import fill_page
from unseen.support.tables import Grid, counted, percent, render, with_interval, wrap

Scores = dict[str, Any]
_HEADINGS = {name: metric.heading for name, metric in METRICS.items()}
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity"}
_MOST_CLASSES_IN_A_MATRIX = 15
_MOST_CLASS_ROWS = 20


class Evaluation(dict[str, Any]):
    """What `evaluate --json` prints. Print it for the tables."""

    def __repr__(self) -> str:
        parts = (wrap(each) if isinstance(each, str) else render([each]) for each in self._parts())
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        return notebook.fragment(*self._parts())

    def _parts(self) -> Iterator[str | Grid]:
        yield " ".join(self["notes"])
        yield _verdict(self)
        yield from _grids(self)
        if (counts := _confusion(self)) is not None:
            rows = [[str(name), *map(str, line)] for name, line in counts.iterrows()]
            yield Grid("Images by true class and answer", ["True \\ answer", *counts], rows)
        if "decision" in self:  # last, where a terminal leaves it in view
            yield _requirement_grid(self)
            yield f"{self['decision'].capitalize()}. {_reason(self)}"


def evaluation_page(scores: Scores, title: str) -> str:
    def curves(key: str, kind: Any) -> dict[str, Any]:
        shown = list(scores[key].items())[:MOST_LINES]
        return {name: TypeAdapter(kind).validate_python(curve) for name, curve in shown}

    reliability = TypeAdapter(list[ReliabilityPoint]).validate_python(scores["reliability"])
    charts = [referral_chart(curves("referral", ReferralCurve), scores["max_error"])]
    charts += [roc_chart(curves("roc", list[RocPoint]))] if scores["roc"] else []
    decision = scores.get("decision")
    return fill_page(
        "unseen.report",
        "evaluation.html",
        title=title,
        decision=decision,
        reason=decision and _reason(scores),
        requirements=decision and _requirement_grid(scores),
        notes=[_verdict(scores), *scores["notes"]],
        grids=list(_grids(scores)),
        charts=[*charts, reliability_chart(reliability, scores["positive"])],
        confusion=_confusion(scores),
    )


def _verdict(scores: Scores) -> str:
    whose = "Before it was adapted, the model had" if scores["adapted"] else "The model came with"
    return f"{whose} this verdict. {scores['verdict']['headline']}"


def _requirement_grid(scores: Scores) -> Grid:
    rows, notes = [], []
    for test in scores["requirements"]:
        side = "at most" if test["metric"] == ERROR else "at least"
        # Rounded outwards, so that a bound never seems to reach a requirement that it misses.
        low, high = math.floor(1000 * test["low"]) / 10, math.ceil(1000 * test["high"]) / 10
        required = f"{side} {100 * test['required']:g}"
        measured = [str(test["images"]), percent(test["measured"]), f"{low} to {high}"]
        rows.append([test["metric"], test["decision"], required, *measured])
        if test["groups"] < test["images"]:
            notes.append(
                f"The {test['images']:,} images for {test['metric']} come from "
                f"{counted(test['groups'], 'group')}, and say less than independent images would."
            )
        if test["missing_classes"] and test["images"]:
            notes.append(
                f"No image is labelled {listing(test['missing_classes'])}, so the bounds of "
                "balanced_accuracy allow for any recall there. If a class does not occur at this "
                "site, require recall:CLASS for each of the others."
            )
    if left_out := scores["images"] - scores["labels_counted"]:
        notes.append(
            f"Not counted: {counted(left_out, 'image')} that the model was trained or adapted on, "
            "that share a group with such an image, or that are copies of others."
        )
    notes.append("Each bound holds with 95% confidence, however often you test with more labels.")
    header = ["Metric", "Decision", "Required", "Images", "Measured", "Bounds"]
    return Grid("Acceptance test (%)", header, rows, notes)


def _reason(scores: Scores) -> str:
    if scores["decision"] == PASS:
        return "The labels show that the model meets every requirement."
    tests = [test for test in scores["requirements"] if test["decision"] == scores["decision"]]
    names = listing([test["metric"] for test in tests])
    if scores["decision"] == FAIL:
        return (
            f"The labels show that the model misses the requirement for {names}. `unseen adapt` "
            "may help. An adapted model needs new labels for its test."
        )
    needed = int(float(f"{scores['labels_needed']:.2g}"))
    is_behind = any(
        (test["measured"] - test["required"]) * (-1 if test["metric"] == ERROR else 1) < 0
        for test in tests
        if test["measured"] is not None
    )
    return (
        f"There are too few labels to decide on {names}. It would take about "
        f"{counted(needed, 'more label')}, if they go like these. `unseen sample` draws more."
        + " So far the model falls short, so they may well show that it fails."
        * is_behind
    )


def _grids(scores: Scores) -> Iterator[Grid]:
    named = [(name + " *" * one["source"], one) for name, one in scores["domains"].items()]
    metric, is_binary, notes = scores["metric"], scores["positive"] is not None, []
    if len(named) > 1:
        named += [("all", scores), (f"worst ({scores['worst']['domain']})", scores["worst"])]
        notes.append(f"The worst domain is that of the lowest {METRICS[metric].words}.")
    if scores["new_images"]:
        named.append(("never trained on", scores["new_images"]))
    if any(one["source"] for one in scores["domains"].values()):
        notes.append("* A training domain.")
    headings = {metric: _HEADINGS[metric]} | _HEADINGS
    yield _grid("Scores (%), with 95% intervals", "Domain", named, headings, notes)
    if is_binary:
        yield _grid("Sensitivity and specificity of the labels (%)", "Domain", named, _RATES)
    if scores["threshold"] is not None and not scores["operating_point"]:
        title = f"The same at the best threshold in validation, {scores['threshold']:.3f}"
        at_threshold = [(name, one | one["at_threshold"]) for name, one in named]
        yield _grid(title, "Domain", at_threshold, _RATES, ["predict does not apply this one."])

    title = f"Images referred to a person (%), with --max-error {scores['max_error']:g}"
    headings = {"referred": "Referred", ERROR: "Error among answers", "unfamiliar": "Unfamiliar"}
    yield _grid(title, "Domain", named, headings | {"calibration_error": "Calibration error"})

    classes = sorted(scores["classes"].items(), key=lambda item: item[1]["recall"])
    more = ["--json gives every class."] * (len(classes) > _MOST_CLASS_ROWS)
    of_a_class = {"recall": "Recall", "precision": "Precision", "auroc": "AUROC"}
    title = "Each class (%), the weakest first"
    yield _grid(title, "Class", classes[:_MOST_CLASS_ROWS], of_a_class, more)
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
        interval = one["intervals"].get(key)
        return with_interval(one[key], *interval) if interval else percent(one[key])

    rows = [
        [name, str(one["images"]), *(cell(one, key) for key in headings)] for name, one in named
    ]
    return Grid(title, [corner, "Images", *headings.values()], rows, list(notes))


def _confusion(scores: Scores) -> pd.DataFrame | None:
    if len(known := scores["model_classes"]) > _MOST_CLASSES_IN_A_MATRIX:
        return None
    names = [*known, *(f"{name} (unknown)" for name in scores["unknown_classes"])]
    return pd.DataFrame(scores["confusion"], names, known)
