"""Scoring a saved model on labelled data."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.names import name_key
from unseen.linear.calibration import Calibration
from unseen.linear.operating_point import (
    OperatingPoint,
    doubt_about_positive,
    positive_statement,
)
from unseen.model.batches import infer
from unseen.model.metrics import rates, score
from unseen.model.model import Model
from unseen.model.trained_on import short_hashes
from unseen.stats.curves import reliability_curve, roc_curve
from unseen.stats.metrics import (
    BALANCED_ACCURACY,
    METRICS,
    Answers,
    best_constant,
    metric_named,
    units_of,
)
from unseen.stats.subgroups import subgroups_of
from unseen.support.errors import UserError, listing
from unseen.support.progress import log, progress
from unseen.support.tables import roughly

FORMAT = 1
_MOST_CURVES = 20
RENAME = (
    "If it knows them by other names, give those in a --config file, as in `rename: {vogel: bird}`."
)


def evaluate(
    model: Model,
    data: Dataset,
    *,
    domains: Sequence[str] = (),
    metric: str | None = None,
    positive: str | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    by: Sequence[str] = (),
) -> dict[str, Any]:
    """Scores over all the images, under `domains` for each, and under `worst` for the lowest."""
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    ranked_by = metric_named(metric) if metric else BALANCED_ACCURACY
    columns = {name: data.column(name) for name in by}
    calibration = _calibration(model, positive, specificity, sensitivity)
    point, threshold = calibration.point, calibration.threshold
    index = point.positive_class if len(model.classes) == 2 else None
    codes = sorted(set(map(data.domain_index, domains)) or range(len(data.domains)))
    by_domain = {data.domains[code]: np.flatnonzero(data.domain.codes == code) for code in codes}
    rows = np.concatenate(list(by_domain.values()))
    names, truth = match_classes(model.classes, data, rows)
    if unknown := names[len(model.classes) :]:
        log.warning(
            "The model has no class %s: those images count as mistakes. %s",
            listing(unknown),
            RENAME,
        )

    probabilities, unfamiliar, units = _predict(model, data, list(by_domain.values()))
    answers = Answers(truth, calibration.decide(probabilities), units, probabilities)
    known = model.trained_on
    trained_on = None if known is None else np.isin(short_hashes(data.digests), known)

    def scores_of(members: np.ndarray) -> dict[str, Any]:
        some = answers[members]
        scores = score(some, names, index)
        if index is not None and threshold is not None:
            called = (probabilities[members, 1].astype(float) >= threshold).astype(int)
            scores["at_threshold"] = rates(replace(some, predicted=called), index)
        return scores | {
            "unfamiliar": float(unfamiliar[members].mean()) if calibration.familiarity else None,
            "trained_on": None if trained_on is None else int(trained_on[members].sum()),
        }

    scores = {
        name: {"source": name in model.task.domains, **scores_of(members)}
        for name, members in by_domain.items()
    }
    ranked = {name: s for name, each in scores.items() if (s := each[ranked_by.name]) is not None}
    if not ranked:
        raise UserError("AUROC needs a domain that has two classes. Choose another --metric.")
    worst = min(ranked, key=ranked.__getitem__)
    new = rows if trained_on is None else rows[~trained_on[rows]]
    found = {
        "format": FORMAT,
        **scores_of(rows),
        "metric": ranked_by.name,
        "model_classes": model.classes,
        "unknown_classes": {
            names[code]: int(np.sum(truth[rows] == code))
            for code in range(len(model.classes), len(names))
        },
        "positive": None if index is None else names[index],
        "threshold": 1 - threshold if index == 0 and threshold is not None else threshold,
        "operating_point": point.as_asked(),
        "domains": scores,
        "worst": {"domain": worst, **scores[worst]},
        "new_images": scores_of(new) if 0 < len(new) < len(rows) else None,
        "subgroups": {
            name: {k: scores_of(rows[at]) for k, at in subgroups_of(c.text(rows).tolist()).items()}
            for name, c in columns.items()
        },
        **_curves(answers[rows], model.classes, index),
    }
    counts = np.bincount(truth[rows], minlength=len(names))
    constant, constant_score = best_constant(ranked_by, counts[None])
    found["constant"] = {"label": names[constant], ranked_by.name: constant_score}
    warnings = list(_warnings(found, point, counts))
    for warning in warnings:
        log.warning("%s", warning)
    return found | {"notes": [*_statements(found, point), *warnings]}


def _calibration(
    model: Model, positive: str | None, specificity: float | None, sensitivity: float | None
) -> Calibration:
    """The model's own, but for what is asked. No threshold is ever set on the scored images."""
    asked, own = (
        OperatingPoint.of(model.classes, positive, specificity, sensitivity),
        model.calibration,
    )
    point = own.point.seen_from(asked.positive)
    if asked.rate:
        return own.at(replace(asked, positive=point.positive))
    return replace(own, point=point)


def _predict(
    model: Model, data: Dataset, by_domain: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every row of the data: probabilities, unfamiliarity and its independent unit."""
    probabilities = np.zeros((len(data), len(model.classes)), np.float32)
    unfamiliar = np.zeros(len(data), bool)
    units = np.arange(len(data)) if data.group is None else data.group.codes.astype(np.int64)
    with progress("Evaluating", sum(map(len, by_domain))) as advance:
        for members in by_domain:
            found = infer(model, data.images.__getitem__, members.tolist(), advance)
            for error in found.unreadable.values():
                raise error
            probabilities[members], unfamiliar[members] = found.probabilities, found.unfamiliar
            units[members] = units_of(units[members], members)
    return probabilities, unfamiliar, units


def _curves(answers: Answers, classes: Sequence[str], positive: int | None) -> dict[str, Any]:
    codes = range(len(classes)) if positive is None else [positive]
    curves = {classes[code]: roc_curve(answers, code) for code in codes[:_MOST_CURVES]}
    return {
        "roc": {name: list(map(asdict, curve)) for name, curve in curves.items() if curve},
        "reliability": list(map(asdict, reliability_curve(answers, positive))),
    }


def _statements(found: dict[str, Any], point: OperatingPoint) -> Iterator[str]:
    if found["positive"] is not None:
        yield positive_statement(found["model_classes"], point)
    if point.rate:
        yield (
            f"It is called from a threshold, {found['threshold']:.3f}, that was set for {point} "
            "on source validation."
        )
    metric = METRICS[found["metric"]]
    yield (
        f"Always answering {found['constant']['label']} would score "
        f"{roughly(found['constant'][metric.name])} in {metric.words} on all the images."
    )
    if found["trained_on"] is None:
        yield "This model does not record its training images. Any that are here flatter it."


def _warnings(found: dict[str, Any], point: OperatingPoint, counts: np.ndarray) -> Iterator[str]:
    if doubt := doubt_about_positive(found["model_classes"], counts.tolist(), point):
        yield doubt
    if found["trained_on"]:
        where = [name for name, each in found["domains"].items() if each["trained_on"]]
        yield (
            f"The model was trained on {found['trained_on']:,} of these {found['images']:,} images "
            f"(in {listing(where)}), so their scores say nothing of a new site."
        )
    if len(found["classes"]) == 1:
        yield "All the images are of one class, so nothing here shows that classes are told apart."
    if missed := [name for name, each in found["classes"].items() if each["sensitivity"] < 0.5]:
        yield f"The model misses most images of {listing(missed)}."


def match_classes(
    known: Sequence[str], data: Dataset, rows: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The model's classes followed by the unknown ones, and each image's position among them."""
    names, positions = list(known), np.zeros(len(data.classes), int)
    present = np.unique(data.label.codes[rows])
    for code in present:
        name = data.classes[code]
        alike = [name] if name in known else [c for c in known if name_key(c) == name_key(name)]
        if len(alike) != 1:
            names.append(name)
        positions[code] = names.index(alike[0] if len(alike) == 1 else name)
    unknown = names[len(known) :]
    if len(unknown) == len(present):
        raise UserError(
            f"None of the data's classes ({listing(unknown)}) is among the model's "
            f"({listing(known)}). Classes are matched by name, so name them as in training."
        )
    return names, positions[data.label.codes]
