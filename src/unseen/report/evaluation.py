"""What `evaluate` found, as text and as a page."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from unseen.model.requirements import ERROR, FAIL, PASS
from unseen.report.charts import (
    MOST_LINES,
    number_charts,
    referral_chart,
    reliability_chart,
    roc_chart,
)
from unseen.stats.curves import ReferralCurve, ReliabilityPoint, RocPoint
from unseen.support import notebook
from unseen.support.errors import listing
from unseen.support.pages import fill_page
from unseen.support.tables import EMPTY, Grid, counted, percent, render, with_interval, wrap
from unseen.targets import TARGETS

Scores = dict[str, Any]
_ERRORS = {m.name: m for target in TARGETS.values() for m in target.metrics if m.is_error}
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

    charts = [referral_chart(curves("referral", ReferralCurve), scores["max_error"])]
    charts += [roc_chart(curves("roc", list[RocPoint]))] if scores.get("roc") else []
    if "reliability" in scores:
        reliability = TypeAdapter(list[ReliabilityPoint]).validate_python(scores["reliability"])
        charts.append(reliability_chart(reliability, scores["positive"]))
    if "points" in scores:  # No threshold trades a number's referrals for its errors.
        charts = number_charts(curves("points", Any))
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
        charts=charts,
        confusion=_confusion(scores),
    )


def _verdict(scores: Scores) -> str:
    whose = "Before it was adapted, the model had" if scores["adapted"] else "The model came with"
    return f"{whose} this verdict. {scores['verdict']['headline']}"


def _requirement_grid(scores: Scores) -> Grid:
    rows, notes = [], []
    for test in scores["requirements"]:
        side, error = (
            "at most" if _is_upper_limit(test) else "at least",
            _ERRORS.get(test["metric"]),
        )
        required = f"{side} {(1 if error else 100) * test['required']:g}"
        shown, bounds = error.shown if error else percent, EMPTY
        if test["low"] is not None:
            # Rounded outwards, so that a bound never seems to reach a requirement that it misses.
            low, high = math.floor(1000 * test["low"]) / 10, math.ceil(1000 * test["high"]) / 10
            bounds = (
                f"{shown(test['low'])} to {shown(test['high'])}" if error else f"{low} to {high}"
            )
        measured = [str(test["images"]), shown(test["measured"]), bounds]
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
    if scores["target"] != "class":
        notes[-1] += " For a score that is no share of the images, this is an approximation."
    header = ["Metric", "Decision", "Required", "Images", "Measured", "Bounds"]
    return Grid(f"Acceptance test {TARGETS[scores['target']].percent}", header, rows, notes)


def _is_upper_limit(test: Scores) -> bool:
    return test["metric"] == ERROR or test["metric"] in _ERRORS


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
        (test["measured"] - test["required"]) * (-1 if _is_upper_limit(test) else 1) < 0
        for test in tests
        if test["measured"] is not None
    )
    return (
        f"There are too few labels to decide on {names}. It would take about "
        f"{counted(needed, 'more label')}, if they go like these. Draw them with "
        "`unseen sample --add-to`."
        + " So far the model falls short, so they may well show that it fails."
        * is_behind
    )


def _grids(scores: Scores) -> Iterator[Grid]:
    named = [(name + " *" * one["source"], one) for name, one in scores["domains"].items()]
    metric, is_binary, notes = scores["metric"], scores["positive"] is not None, []
    target = TARGETS[scores["target"]]
    every, worst = (
        {m.name: m.heading for m in (*target.metrics, *target.rates)},
        target.metric_named(metric),
    )
    if len(named) > 1:
        named += [("all", scores), (f"worst ({scores['worst']['domain']})", scores["worst"])]
        end = "highest" if worst.is_error else "lowest"
        notes.append(f"The worst domain is that of the {end} {worst.words}.")
    if scores["new_images"]:
        named.append(("never trained on", scores["new_images"]))
    if any(one["source"] for one in scores["domains"].values()):
        notes.append("* A training domain.")
    headings = {metric: every[metric]} | every
    yield _grid(f"Scores {target.percent}, with 95% intervals", "Domain", named, headings, notes)
    if is_binary:
        yield _grid("Sensitivity and specificity of the labels (%)", "Domain", named, _RATES)
    if scores["threshold"] is not None and not scores["operating_point"]:
        title = f"The same at the best threshold in validation, {scores['threshold']:.3f}"
        at_threshold = [(name, one | one["at_threshold"]) for name, one in named]
        yield _grid(title, "Domain", at_threshold, _RATES, ["predict does not apply this one."])

    title = f"Images referred to a person (%), with --max-error {scores['max_error']:g}"
    headings = {"referred": "Referred", ERROR: "Error among answers", "unfamiliar": "Unfamiliar"}
    headings |= {"calibration_error": "Calibration error"} if "calibration_error" in scores else {}
    yield _grid(title, "Domain", named, headings)

    classes = sorted(scores["classes"].items(), key=lambda item: item[1]["recall"])
    more = ["--json gives every class."] * (len(classes) > _MOST_CLASS_ROWS)
    of_a_class = {"recall": "Recall", "precision": "Precision", "auroc": "AUROC"}
    title = f"Each {target.noun} (%), the weakest first"
    if classes:
        yield _grid(title, target.noun.capitalize(), classes[:_MOST_CLASS_ROWS], of_a_class, more)
    for column, parts in scores["subgroups"].items():
        shown = {metric: every[metric]} | (
            _RATES if is_binary else {m.name: m.heading for m in target.leading[1:]}
        )
        yield _grid(f"Scores {target.percent} by {column}", column, parts.items(), shown)


def _grid(
    title: str,
    corner: str,
    named: Iterable[tuple[str, Scores]],
    headings: dict[str, str],
    notes: Iterable[str] = (),
) -> Grid:
    def cell(one: Scores, key: str) -> str:
        interval = one["intervals"].get(key)
        if key in _ERRORS:
            return _ERRORS[key].shown(one[key], *interval)
        return with_interval(one[key], *interval) if interval else percent(one[key])

    rows = [
        [name, str(one["images"]), *(cell(one, key) for key in headings)] for name, one in named
    ]
    return Grid(title, [corner, "Images", *headings.values()], rows, list(notes))


def _confusion(scores: Scores) -> pd.DataFrame | None:
    if (
        len(known := scores["model_classes"]) > _MOST_CLASSES_IN_A_MATRIX
        or "confusion" not in scores
    ):
        return None
    names = [*known, *(f"{name} (unknown)" for name in scores.get("unknown_classes", ()))]
    return pd.DataFrame(scores["confusion"], names, known)
