"""Scoring a finished model, and writing the rest of its run's folder."""

from collections.abc import Sequence
from dataclasses import replace
from logging import DEBUG, WARNING
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import map_reduce

from unseen.data.dataset import Dataset, recode
from unseen.data.near_duplicates import copies_among, near_duplicates
from unseen.linear.decision import Decisions
from unseen.model.folder import save_model
from unseen.model.model import Model
from unseen.presets import preset_named
from unseen.runs import stored
from unseen.runs.evidence import VALIDATION, groups_of, shortcut_in, with_new_sites
from unseen.runs.finish import Fitted
from unseen.runs.heldout import Heldout
from unseen.runs.plan import Plan
from unseen.runs.record import DomainScore, Outcome, Validation
from unseen.stats.metrics import Answers, balanced_accuracy
from unseen.support.array_files import save_dataclass
from unseen.support.files import write_json
from unseen.support.progress import log
from unseen.targets import TARGETS, Target
from unseen.targets.units import Units, pooling_notes

_ROWS_AT_ONCE = 4096
_MOST_SCORES_KEPT = 200_000


def store_results(
    plan: Plan, fitted: Fitted, model: Model, folder: Path, notes: list[str], **outcome: Any
) -> None:
    """The held-out domains are scored, once. `result.json` is written last.

    `outcome` has the fields of `Outcome` that depend on the kind of learner.
    """
    data, split, classes = fitted.data, fitted.split, fitted.task.classes
    copies_validating = _copies_validating(plan, fitted)
    scores, notes, target = {}, list(notes), model.target
    notes += pooling_notes(data, plan.settings.pool)
    if plan.holdout:
        heldout = heldout_of(plan, fitted, model)
        heldout.save(folder / stored.HELDOUT)
        if fitted.validation and fitted.validation.logits.size <= _MOST_SCORES_KEPT:
            # From these another threshold or error limit can be judged.
            validated = fitted.validation.per_unit(data, model.rule, plan.settings.pool)
            kept = stored.SourceScores(validated, fitted.by_site or fitted.validation)
            save_dataclass(folder / stored.SOURCE_SCORES, kept)
        sites = heldout.by_site()
        extra = {
            name: accuracy_by_domain(data, rows, _decide(fitted, model, rows)[0].labels, classes)
            for name, rows in split.extra.items()
            if len(rows) and target.has_classes
        }
        scores = {
            site: domain_score(
                answers, {k: each[site] for k, each in extra.items() if site in each}, target
            )
            for site, (answers, _) in sites.items()
        }
        model = with_heldouts(model, [[heldout]])
        counts = heldout.answers.counts(len(data.outputs))
        for name, count in zip(data.outputs, counts, strict=False):
            if count and name not in classes:
                notes.append(
                    f"No source domain trains the {target.noun} {name!r}, "
                    f"so its {count} held-out images count as mistakes."
                )
                log.warning("%s", notes[-1])
    elif shortcut := shortcut_in(data, fitted.validation):
        notes.append(" ".join([*shortcut.findings(), *shortcut.advice()]))
        log.warning("%s", notes[-1])
    validation = None
    if fitted.validation and target.has_classes:
        answers, _ = fitted.validation.judged_by(model.rule, target)
        validation = validation_counts(answers, classes, copies_validating)
    notes, on_card = list(dict.fromkeys(notes)), []
    if data.estimated_domains:
        on_card.append(
            "Its sites were estimated from the images' style. They are not real sites, and a real "
            "new site may be harder than the scores say."
        )
    if copies_validating:
        on_card.append(
            f"{copies_validating:,} of the images that validated it have a near-duplicate among "
            f'its training images, so the scores of "{VALIDATION}" may be too high.'
        )
        log.log(DEBUG if plan.holdout else WARNING, "%s", on_card[-1])
    about = model.about.model_copy(update={"notes": notes + on_card})
    save_model(replace(model, about=about), folder)
    result = Outcome(
        classes=list(classes),
        domains=scores,
        notes=notes,
        choice=plan.choice,
        validation=validation,
        **outcome,
    )
    write_json(folder / stored.RESULT, result.as_stored())


def with_heldouts(model: Model, seeds: Sequence[Sequence[Heldout]]) -> Model:
    """The model with the verdict of these held-out answers: for each seed, those of each fold."""
    pairs = (pair for folds in seeds for heldout in folds for pair in heldout.by_site().items())
    sites = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1])
    leaked = np.sum([heldout.leaked for heldout in seeds[0]], axis=0)
    return with_new_sites(model, seeds[0][0].classes.tolist(), sites, leaked)


def domain_score(answers: Answers, extra: dict[str, float], target: Target) -> DomainScore:
    metrics = () if target.name == "class" else (*target.metrics, *target.rates)
    return DomainScore(
        images=len(answers),
        accuracy=float(answers.correct.mean()),
        balanced_accuracy=balanced_accuracy(answers).value if target.has_classes else None,
        scores={m.name: found.value if (found := m.measure(answers)) else None for m in metrics},
        extra=extra,
    )


def validation_counts(answers: Answers, classes: Sequence[str], copies: int) -> Validation:
    def by_class(labels: np.ndarray) -> dict[str, int]:
        return dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))

    images, correct = by_class(answers.labels), by_class(answers.labels[answers.correct])
    return Validation(images=images, correct=correct, copies=copies)


def accuracy_by_domain(
    data: Dataset, rows: np.ndarray, predicted: np.ndarray, classes: Sequence[str]
) -> dict[str, float]:
    """`predicted` numbers the `classes`."""
    right, domains = predicted == recode(data.label, rows, classes), data.domain.codes[rows]
    return {data.domains[code]: float(right[domains == code].mean()) for code in np.unique(domains)}


def scores_by_domain(
    data: Dataset, rows: np.ndarray, logits: np.ndarray, classes: Sequence[str]
) -> dict[str, float]:
    """Accuracy, or what takes its place for the target, where it is defined."""
    target, domains = TARGETS[data.target], data.domain.codes[rows]
    answers = target.uncalibrated(target.truth(data, classes, rows), logits)
    found = {d: target.on_sources.measure(answers[domains == d]) for d in np.unique(domains)}
    return {data.domains[code]: each.value for code, each in found.items() if each}


def protocol_accuracies(
    inner: dict[str, float], outer: dict[str, float]
) -> dict[str, dict[str, float | None]]:
    """Each domain's accuracy on its "in" and "out" splits, as the DomainBed protocol logs them."""
    return {name: {"in": inner[name], "out": outer.get(name)} for name in inner}


def _decide(fitted: Fitted, model: Model, rows: np.ndarray) -> tuple[Decisions, np.ndarray]:
    """The decisions and the logits. Features are held only a piece at a time."""
    # A network that reads its whole batch draws its batches from all of a site's images.
    pieces, columns = 1 if model.uses_other_images else -(-len(rows) // _ROWS_AT_ONCE), []
    for features, logits in map(fitted.outputs, np.array_split(rows, pieces)):
        columns.append([*vars(model.rule.apply(features, logits)).values(), logits])
    *decisions, logits = map(np.concatenate, zip(*columns, strict=True))
    return Decisions(*decisions), logits


def heldout_of(plan: Plan, fitted: Fitted, model: Model) -> Heldout:
    data, rows, groups = fitted.data, fitted.split.test, groups_of(fitted.data)
    copies = copies_among(data, _near_duplicates(plan, fitted), rows, fitted.split.sources)
    (found, logits), target, truth = _decide(fitted, model, rows), model.target, data.truth[rows]
    if units := Units.among(data, rows, model.about.pool):
        positive = model.rule.calibration.point.positive
        positive = None if positive is None else data.outputs.index(model.classes[positive])
        truth, logits = (
            target.pooled_truth(truth, units, positive),
            target.pooled(model.rule, logits, units),
        )
        found = model.rule.by_logits(logits, units.highest(found.unfamiliar))
        rows, copies = rows[units.first], units.highest(copies)
    images = Heldout(
        domains=np.array(data.domains, dtype=str),
        classes=np.array(data.outputs, dtype=str),
        row=rows,
        domain=data.domain.codes[rows],
        group=groups[rows],
        label=truth,
        predicted=found.labels,
        confidence=found.confidence,
        logits=logits if len(model.classes) == 2 or not target.has_classes else None,
        target=None if data.target == "class" else np.array(data.target),
        copy_row=copies,
        shares_group=np.isin(groups[rows], groups[fitted.split.sources]),
    )
    return images.decided(found, model.classes)


def _copies_validating(plan: Plan, fitted: Fitted) -> int:
    """How many of the images that validate have a copy among those that their fit trained on."""
    data, split, pairs = fitted.data, fitted.split, _near_duplicates(plan, fitted)
    if not plan.closed_form:
        return int(np.sum(copies_among(data, pairs, split.validation, split.train) >= 0))
    # Every source image validates, and its group stays on its side.
    groups, among = groups_of(data), pairs[np.isin(pairs, split.sources).all(1)]
    return len(np.unique(among[groups[among[:, 0]] != groups[among[:, 1]], 0]))


def _near_duplicates(plan: Plan, fitted: Fitted) -> np.ndarray:
    data, rows = fitted.data, np.concatenate([fitted.split.sources, fitted.split.test])
    if data.role is not None or preset_named(plan.settings.preset).paper:
        return np.zeros((0, 2), int)  # a protocol's splits are what they are
    if encoder := fitted.encoder:
        return near_duplicates(data, rows, lambda some: fitted.outputs(some)[0], encoder.key)
    return near_duplicates(data, rows)
