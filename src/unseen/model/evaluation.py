"""Scoring a saved model on labelled data. What is particular to classes is in `class_scores`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.readers.listing import ONE_DOMAIN
from unseen.linear.decision import Decisions
from unseen.model.class_scores import ClassScorer
from unseen.model.model import Model
from unseen.model.readout import short_hashes
from unseen.model.requirements import Requirement
from unseen.model.target_scores import TargetScorer
from unseen.model.true_classes import places_among, true_answers
from unseen.stats.metrics import units_of
from unseen.stats.subgroups import subgroups_of
from unseen.support.errors import UserError, listing
from unseen.support.progress import log
from unseen.support.tables import counted
from unseen.targets.units import Units, pooling_notes

FORMAT = 1
_FEATURES_HELD = 4096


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
    ranked_by = (target := model.target).metric_named(metric)
    columns = {name: data.column(name) for name in by}
    rows = labelled_rows(data, domains)
    names, rows, truth, decisions, trained_on = answered(model, data, rows)
    digests = decoded_with(data, model.about.intensity).digests[rows]

    # From here on, an image is known by its position in `rows`.
    sites = data.domain.codes[rows]
    by_domain = {data.domains[code]: np.flatnonzero(sites == code) for code in np.unique(sites)}
    groups = rows if data.group is None else data.group.codes[rows]
    units = np.zeros(len(rows), np.int64)
    for members in by_domain.values():
        units[members] = units_of(groups[members], members)
    kind = ClassScorer if data.target == "class" else TargetScorer
    scorer = kind.of(model, names, truth, decisions, units)

    def scores_of(members: np.ndarray) -> dict[str, Any]:
        unfamiliar = float(decisions.unfamiliar[members].mean())
        return scorer.scores(members) | {
            "unfamiliar": unfamiliar if model.rule.input_check else None,
            "trained_on": None if model.trained_on is None else int(trained_on[members].sum()),
        }

    scores = {
        name: {"source": name in model.about.sources and name != ONE_DOMAIN, **scores_of(members)}
        for name, members in by_domain.items()
    }
    ranked = {name: s for name, each in scores.items() if (s := each[ranked_by.name]) is not None}
    if metric and not ranked:
        raise UserError(
            f"{ranked_by.heading} needs a domain whose labels differ. Choose another --metric."
        )
    worst = (max if ranked_by.is_error else min)(ranked or scores, key=lambda s: ranked.get(s, 0))
    has_both = trained_on.any() and not trained_on.all()
    found = {
        "format": FORMAT,
        "target": target.name,
        **scores_of(np.arange(len(rows))),
        "skipped": sum(each.left_out for each in data.problems if each.kind == "no_label"),
        "metric": ranked_by.name,
        "verdict": asdict(model.about.verdict),
        "adapted": model.correction is not None,
        "max_error": model.rule.max_error,
        "domains": scores,
        "worst": {"domain": worst, **scores[worst]},
        "new_images": scores_of(np.flatnonzero(~trained_on)) if has_both else None,
        "subgroups": {
            name: {k: scores_of(at) for k, at in subgroups_of(c.text(rows).tolist()).items()}
            for name, c in columns.items()
        },
        **scorer.overall(by_domain, ranked_by),
    }
    if requirements:
        new = _new_evidence(digests, groups, trained_on)
        found |= scorer.acceptance(requirements, new, groups)
    warnings = [*_warnings(found), *scorer.warnings(found)]
    for warning in warnings:
        log.warning("%s", warning)
    pooling = pooling_notes(data, model.about.pool)
    return found | {"notes": [*pooling, *scorer.statements(found), *_statements(found), *warnings]}


def answered(
    model: Model, data: Dataset, rows: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray, Decisions, np.ndarray]:
    """`true_answers`, the model's decisions, and which it trained on; with `--per`, by unit."""
    (names, rows, truth), target = true_answers(model, data, rows), model.target
    places = places_among(model, names) if data.target == "grade" else None
    trained_on = was_seen(model, decoded_with(data, model.about.intensity).digests[rows])
    logits, unfamiliar = _read(model, data, rows)
    if per := Units.among(data, rows, model.about.pool):
        logits, rows = target.pooled(model.rule, logits, per), rows[per.first]
        truth = target.pooled_truth(truth, per, model.rule.calibration.point.positive)
        unfamiliar, trained_on = per.highest(unfamiliar), per.highest(trained_on)
    decisions = model.rule.by_logits(logits, unfamiliar)
    if places is not None:
        decisions = target.renumbered(decisions, places, len(names))
    return names, rows, truth, decisions, trained_on


def labelled_rows(data: Dataset, domains: Sequence[str]) -> np.ndarray:
    """The rows of these domains, or of all, with a warning for each problem of the data."""
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    chosen = list(map(data.domain_index, domains)) or range(len(data.domains))
    return np.flatnonzero(np.isin(data.domain.codes, chosen))


def was_seen(model: Model, digests: np.ndarray) -> np.ndarray:
    """Which images the model was trained or adapted on, as far as it knows."""
    return np.isin(short_hashes(digests), () if model.trained_on is None else model.trained_on)


def _read(model: Model, data: Dataset, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logits, and which are unfamiliar. A model that reads its batch gets a site at a time."""
    in_turn = np.arange(len(rows)) // _FEATURES_HELD
    turns = data.domain.codes[rows] if model.uses_other_images else in_turn
    readouts = (model.read_data(data, rows[turns == turn]) for turn in np.unique(turns))
    parts = [(each.logits, model.rule.unfamiliar(each.features)) for each in readouts]
    back = np.argsort(np.argsort(turns, kind="stable"))
    logits, unfamiliar = (np.concatenate(column)[back] for column in zip(*parts, strict=True))
    return logits, unfamiliar


def _new_evidence(digests: np.ndarray, groups: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
    """Each distinct image once, from the groups of which the model has seen no image."""
    new = np.flatnonzero(~np.isin(groups, groups[trained_on]))
    return new[np.unique(digests[new], return_index=True)[1]]


def _statements(found: dict[str, Any]) -> Iterator[str]:
    if found["skipped"]:
        yield (
            f"Skipped {counted(found['skipped'], 'image')} with no label. If those were the "
            "hardest to label, the scores are too high."
        )
    if found["trained_on"] is None:
        yield "This model does not record its training images. Any that are here flatter it."


def _warnings(found: dict[str, Any]) -> Iterator[str]:
    if found["trained_on"]:
        where = [name for name, each in found["domains"].items() if each["trained_on"]]
        yield (
            f"The model was {'trained or adapted' if found['adapted'] else 'trained'} on "
            f"{found['trained_on']:,} of these {found['images']:,} images"
            + f" (in {listing(where)})" * (len(found["domains"]) > 1)
            + ", so their scores say nothing of new images."
        )
