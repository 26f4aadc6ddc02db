"""Scoring a finished model, and writing the rest of its run's folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.near_duplicates import copies_among, near_duplicates
from unseen.linear.decision import Decisions
from unseen.model.folder import save_model
from unseen.model.model import Model
from unseen.presets import preset_named
from unseen.runs import stored
from unseen.runs.evidence import groups_of, shortcut_in, with_new_sites
from unseen.runs.finish import Fitted
from unseen.runs.heldout import Heldout
from unseen.runs.labelled import recode
from unseen.runs.plan import Plan
from unseen.runs.record import DomainScore, Outcome, Validation
from unseen.stats.metrics import Answers, balanced_accuracy
from unseen.support.array_files import save_dataclass
from unseen.support.files import write_json
from unseen.support.progress import log

_ROWS_AT_ONCE = 4096


def store_results(
    plan: Plan, fitted: Fitted, model: Model, folder: Path, notes: list[str], **outcome: Any
) -> None:
    """The held-out domains are scored, once. `result.json` is written last.

    `outcome` has the fields of `Outcome` that depend on the kind of learner.
    """
    data, split, classes = fitted.data, fitted.split, fitted.task.classes
    copies_held_out, copies_validating = _copies(plan, fitted)
    scores, notes = {}, list(notes)
    if plan.holdout:
        heldout = _heldout(fitted, model, copies_held_out)
        heldout.save(folder / stored.HELDOUT)
        if len(classes) == 2 and fitted.validation:  # from which another threshold can be judged
            kept = stored.SourceScores(fitted.validation, fitted.by_site)
            save_dataclass(folder / stored.SOURCE_SCORES, kept)
        sites = heldout.by_site()
        extra = {
            name: accuracy_by_domain(data, rows, _decide(fitted, model, rows)[0].labels, classes)
            for name, rows in split.extra.items()
            if len(rows)
        }
        scores = {
            site: domain_score(
                answers, {k: each[site] for k, each in extra.items() if site in each}
            )
            for site, (answers, _) in sites.items()
        }
        model = with_heldout(model, heldout)
        for name, count in zip(
            *np.unique(data.label.text(split.test), return_counts=True), strict=True
        ):
            if name not in classes:
                notes.append(
                    f"No source domain trains the class {str(name)!r}, "
                    f"so its {count} held-out images count as mistakes."
                )
                log.warning("%s", notes[-1])
    elif shortcut := shortcut_in(data, fitted.validation):
        notes.append(" ".join([*shortcut.findings(), *shortcut.advice()]))
        log.warning("%s", notes[-1])
    validation = None
    if fitted.validation:
        answers, _ = fitted.validation.judged_by(model.rule)
        validation = validation_counts(answers, classes, copies_validating)
    save_model(replace(model, about=model.about.model_copy(update={"notes": notes})), folder)
    result = Outcome(
        classes=list(classes),
        domains=scores,
        notes=notes,
        choice=plan.choice,
        validation=validation,
        **outcome,
    )
    write_json(folder / stored.RESULT, result.as_stored())


def with_heldout(model: Model, heldout: Heldout) -> Model:
    """The model with the verdict of its own held-out domains."""
    sites = {name: [answers] for name, answers in heldout.by_site().items()}
    return with_new_sites(model, heldout.classes.tolist(), sites, heldout.leaked)


def leaks_across_sites(plan: Plan, fitted: Fitted) -> np.ndarray:
    """As `Heldout.leaked`, with each source site held out in turn."""
    data, rows, pairs = fitted.data, fitted.split.sources, _near_duplicates(plan, fitted)
    sites, groups, counts = data.domain.codes[rows], groups_of(data), np.array([len(rows), 0, 0])
    for site in np.unique(sites):
        here, elsewhere = rows[sites == site], rows[sites != site]
        counts[1] += np.sum(copies_among(data, pairs, here, elsewhere) >= 0)
        counts[2] += np.isin(groups[here], groups[elsewhere]).sum()
    return counts


def domain_score(answers: Answers, extra: dict[str, float]) -> DomainScore:
    return DomainScore(
        images=len(answers),
        accuracy=float(answers.correct.mean()),
        balanced_accuracy=balanced_accuracy(answers).value,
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


def _heldout(fitted: Fitted, model: Model, copies: np.ndarray) -> Heldout:
    data, rows, groups = fitted.data, fitted.split.test, groups_of(fitted.data)
    found, logits = _decide(fitted, model, rows)
    images = Heldout(
        domains=np.array(data.domains, dtype=str),
        classes=np.array(data.classes, dtype=str),
        row=rows,
        domain=data.domain.codes[rows],
        group=groups[rows],
        label=data.label.codes[rows],
        predicted=found.labels,
        confidence=found.confidence,
        logits=logits if len(model.classes) == 2 else None,
        copy_row=copies,
        shares_group=np.isin(groups[rows], groups[fitted.split.sources]),
    )
    return images.decided(found, model.classes)


def _copies(plan: Plan, fitted: Fitted) -> tuple[np.ndarray, int]:
    """Images that are scored though the run trained on their like.

    For each held-out image, the row of such a source image or else -1; and how many of the images
    that validate have one.
    """
    data, split = fitted.data, fitted.split
    pairs = _near_duplicates(plan, fitted)
    if plan.closed_form:  # every source image validates, and its group stays on its side
        groups, among = groups_of(data), pairs[np.isin(pairs, split.sources).all(1)]
        validating = len(np.unique(among[groups[among[:, 0]] != groups[among[:, 1]], 0]))
    else:
        validating = int(np.sum(copies_among(data, pairs, split.validation, split.train) >= 0))
    return copies_among(data, pairs, split.test, split.sources), validating


def _near_duplicates(plan: Plan, fitted: Fitted) -> np.ndarray:
    data, rows = fitted.data, np.concatenate([fitted.split.sources, fitted.split.test])
    if data.role is not None or preset_named(plan.settings.preset).paper:
        return np.zeros((0, 2), int)  # a protocol's splits are what they are
    if encoder := fitted.encoder:
        return near_duplicates(data, rows, lambda some: fitted.outputs(some)[0], encoder.key)
    return near_duplicates(data, rows)
