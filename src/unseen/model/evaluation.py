"""Scoring a saved model on labelled data."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.names import match_classes, renamed
from unseen.linear.decision import Decisions
from unseen.linear.operating_point import OperatingPoint, positive_statement
from unseen.model.metrics import rates, referral_scores, score
from unseen.model.model import Model
from unseen.model.readout import short_hashes
from unseen.model.requirements import Requirement, acceptance
from unseen.stats.curves import referral_curve, reliability_curve, roc_curve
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
from unseen.support.progress import log
from unseen.support.tables import counted, roughly

FORMAT = 1
_MOST_CURVES = 20
_FEATURES_HELD = 4096
_DROPPED = -1
RENAME = (
    "If it knows them by other names, give those in a --config file, as in `rename: {vogel: bird}`."
)


def at_point(
    model: Model, positive: str | None, specificity: float | None, sensitivity: float | None
) -> Model:
    """The model, but for what is asked. No threshold is ever set on the scored images."""
    own = model.rule.calibration
    if positive is None and own.point.positive is not None:
        positive = model.classes[own.point.positive]
    asked = OperatingPoint.of(model.classes, positive, specificity, sensitivity)
    same_line = replace(own, point=own.point.seen_from(asked.positive))
    calibration = own.at(asked) if asked.rate else same_line
    return replace(model, rule=replace(model.rule, calibration=calibration))


def evaluate(
    model: Model,
    data: Dataset,
    *,
    domains: Sequence[str] = (),
    metric: str | None = None,
    by: Sequence[str] = (),
    requirements: Sequence[Requirement] = (),
) -> dict[str, Any]:
    """Scores over all the images, under `domains` for each, and under `worst` for the lowest."""
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    ranked_by = metric_named(metric) if metric else BALANCED_ACCURACY
    columns = {name: data.column(name) for name in by}
    point = model.rule.calibration.point
    index = point.positive
    threshold = None if index is None else model.rule.calibration.threshold
    chosen = list(map(data.domain_index, domains)) or range(len(data.domains))
    rows = np.flatnonzero(np.isin(data.domain.codes, chosen))
    names, truth = _true_classes(model, data, rows)
    rows = rows[truth[rows] != _DROPPED]
    sites = data.domain.codes[rows]
    by_domain = {data.domains[code]: np.flatnonzero(sites == code) for code in np.unique(sites)}

    # From here on, an image is known by its position in `rows`.
    decisions = _decisions(model, data, rows)
    groups = rows if data.group is None else data.group.codes[rows]
    units = np.zeros(len(rows), np.int64)
    for members in by_domain.values():
        units[members] = units_of(groups[members], members)
    answers = Answers(truth[rows], decisions.labels, units, decisions.probabilities)
    digests = decoded_with(data, model.about.intensity).digests[rows]
    known = () if model.trained_on is None else model.trained_on
    trained_on = np.isin(short_hashes(digests), known)

    def scores_of(members: np.ndarray) -> dict[str, Any]:
        some = answers[members]
        scores, referral = (
            score(some, names, index),
            referral_scores(some, decisions.refer[members]),
        )
        scores["intervals"] |= referral.pop("intervals")
        if index is not None and threshold is not None:
            called = (decisions.probabilities[members, 1].astype(float) >= threshold).astype(int)
            scores["at_threshold"] = rates(replace(some, predicted=called), index)
        unfamiliar = float(decisions.unfamiliar[members].mean())
        return (
            scores
            | referral
            | {
                "unfamiliar": unfamiliar if model.rule.input_check else None,
                "trained_on": None if model.trained_on is None else int(trained_on[members].sum()),
            }
        )

    scores = {
        name: {"source": name in model.about.sources, **scores_of(members)}
        for name, members in by_domain.items()
    }
    ranked = {name: s for name, each in scores.items() if (s := each[ranked_by.name]) is not None}
    if not ranked:
        raise UserError("AUROC needs a domain that has two classes. Choose another --metric.")
    worst = min(ranked, key=ranked.__getitem__)
    counts = np.bincount(answers.labels, minlength=len(names))
    constant, constant_score = best_constant(ranked_by, counts[None])
    has_both = trained_on.any() and not trained_on.all()
    found = {
        "format": FORMAT,
        **scores_of(np.arange(len(rows))),
        "skipped": sum(each.left_out for each in data.problems if each.kind == "no_label"),
        "metric": ranked_by.name,
        "verdict": asdict(model.about.verdict),
        "max_error": model.rule.max_error,
        "model_classes": model.classes,
        "unknown_classes": dict(
            list(zip(names, counts.tolist(), strict=True))[len(model.classes) :]
        ),
        "positive": None if index is None else names[index],
        "threshold": 1 - threshold if index == 0 and threshold is not None else threshold,
        "operating_point": point.as_asked(),
        "domains": scores,
        "worst": {"domain": worst, **scores[worst]},
        "new_images": scores_of(np.flatnonzero(~trained_on)) if has_both else None,
        "subgroups": {
            name: {k: scores_of(at) for k, at in subgroups_of(c.text(rows).tolist()).items()}
            for name, c in columns.items()
        },
        **_curves(answers, model.classes, index),
        "referral": _referral_curves(answers, decisions, by_domain),
        "constant": {"label": names[constant], ranked_by.name: constant_score},
    }
    if requirements:
        new = _new_evidence(digests, groups, trained_on)
        evidence = replace(answers, groups=groups)[new]
        found |= acceptance(requirements, evidence, decisions.refer[new], model.classes)
    warnings = list(_warnings(found))
    for warning in warnings:
        log.warning("%s", warning)
    return found | {"notes": [*_statements(found, point), *warnings]}


def _true_classes(model: Model, data: Dataset, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The model's classes followed by the unknown ones, and each image's position among them."""
    present, sizes = np.unique(data.label.codes[rows], return_counts=True)
    given = [data.classes[code] for code in present]
    renames = {} if data.class_renames else model.about.renames
    matches = match_classes(model.classes, given, renames)
    if all(match is None for match in matches):
        raise UserError(
            f"None of the data's classes ({listing(given)}) is among the model's "
            f"({listing(model.classes)}). Classes are matched by name, so name them as in training."
        )
    names, positions = list(model.classes), np.full(len(data.classes), _DROPPED)
    for at, new_name in enumerate(renamed(given, renames)):
        if (match := matches[at]) is not None:
            positions[present[at]] = match
        elif new_name is None:
            images = counted(int(sizes[at]), "image")
            log.warning("Left out %s of %s, a class that training dropped.", images, given[at])
        else:
            positions[present[at]] = len(names)
            names.append(given[at])
    return names, positions[data.label.codes]


def _decisions(model: Model, data: Dataset, rows: np.ndarray) -> Decisions:
    """A model that reads its whole batch gets one site at a time."""
    in_turn = np.arange(len(rows)) // _FEATURES_HELD
    turns = data.domain.codes[rows] if model.uses_other_images else in_turn
    parts = [model.decide(model.read_data(data, rows[turns == turn])) for turn in np.unique(turns)]
    back = np.argsort(np.argsort(turns, kind="stable"))
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return Decisions(*(np.concatenate(column)[back] for column in columns))


def _new_evidence(digests: np.ndarray, groups: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
    """Each distinct image once, from the groups of which the model has seen no image."""
    new = np.flatnonzero(~np.isin(groups, groups[trained_on]))
    return new[np.unique(digests[new], return_index=True)[1]]


def _curves(answers: Answers, classes: Sequence[str], positive: int | None) -> dict[str, Any]:
    codes = range(len(classes)) if positive is None else [positive]
    curves = {classes[code]: roc_curve(answers, code) for code in codes[:_MOST_CURVES]}
    return {
        "roc": {name: list(map(asdict, curve)) for name, curve in curves.items() if curve},
        "reliability": list(map(asdict, reliability_curve(answers, positive))),
    }


def _referral_curves(
    answers: Answers, decisions: Decisions, by_domain: dict[str, np.ndarray]
) -> dict[str, Any]:
    columns = answers.correct, decisions.margin, decisions.refer, decisions.unfamiliar
    return {
        name: asdict(referral_curve(*(column[members] for column in columns)))
        for name, members in list(by_domain.items())[:_MOST_CURVES]
    }


def _statements(found: dict[str, Any], point: OperatingPoint) -> Iterator[str]:
    if found["positive"] is not None:
        yield positive_statement(found["model_classes"], point)
    if point.rate:
        yield f"It is called from a threshold, {found['threshold']:.3f}, that was set for {point}."
    metric = METRICS[found["metric"]]
    yield (
        f"Always answering {found['constant']['label']} would score "
        f"{roughly(found['constant'][metric.name])} in {metric.words} on all the images."
    )
    if found["skipped"]:
        yield (
            f"Skipped {counted(found['skipped'], 'image')} with no label. If those were the "
            "hardest to label, the scores are too high."
        )
    if found["trained_on"] is None:
        yield "This model does not record its training images. Any that are here flatter it."


def _warnings(found: dict[str, Any]) -> Iterator[str]:
    if unknown := found["unknown_classes"]:
        yield f"The model has no class {listing(unknown)}: those images count as mistakes. {RENAME}"
    if found["trained_on"]:
        where = [name for name, each in found["domains"].items() if each["trained_on"]]
        yield (
            f"The model was trained on {found['trained_on']:,} of these {found['images']:,} images "
            f"(in {listing(where)}), or adapted on them, so their scores say nothing of new images."
        )
    if len(found["classes"]) == 1:
        yield "All the images are of one class, so nothing here shows that classes are told apart."
    if missed := [name for name, each in found["classes"].items() if each["recall"] < 0.5]:
        yield f"The model misses most images of {listing(missed)}."
