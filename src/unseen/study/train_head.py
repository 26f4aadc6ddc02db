"""The default path: cached features, a head solved in closed form, and its own evidence."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.splits import units_of_rows
from unseen.encoders.cache import cached_features
from unseen.learners.settings import leaves_view_open
from unseen.linear.cross_validation import cross_validated, site_folds, stratified_folds
from unseen.linear.head import Copies, FrozenSources
from unseen.model.model import Model
from unseen.runs.claim import begun
from unseen.runs.evidence import Scores
from unseen.runs.finish import Fitted, finished_model
from unseen.runs.labelled import known
from unseen.runs.plan import Plan
from unseen.runs.results import (
    heldout_of,
    protocol_accuracies,
    scores_by_domain,
    store_results,
    with_heldouts,
)
from unseen.stats.verdict import Verdict
from unseen.study.folds import folds_of
from unseen.study.frozen import class_anchors, encoder_for
from unseen.study.idle_tiles import without_idle_tiles
from unseen.support.errors import UserError
from unseen.support.progress import log, progress
from unseen.targets import TARGETS

_MOST_SCORED = 10_000


def train_head(data: Dataset, plan: Plan, folder: Path) -> None:
    started = time.perf_counter()
    fitted, model = head_model(data, plan)  # first, so that a mistake leaves no folder behind
    with begun(data, plan, folder) as is_pending:
        if is_pending:
            for note in plan.notes:
                log.warning("%s", note)
            validated = _validated(fitted)
            store_results(
                plan,
                fitted,
                model,
                folder,
                list(plan.notes),
                seconds=time.perf_counter() - started,
                selected_step=0,
                source_accuracy=float(np.mean(list(validated.values()))) if validated else None,
                accuracies=_protocol_accuracies(fitted)
                if plan.settings.score_all_domains
                else None,
            )


def head_model(data: Dataset, plan: Plan) -> tuple[Fitted, Model]:
    """A model that holds nothing out gets its verdict from holding out each of its sites."""
    fitted = fitted_head(data, plan)
    model = finished_model(plan, fitted)
    if model.encoder and model.encoder.key != encoder_for(plan.settings).key:
        log.info("The tiles add nothing on the training images, so this model goes without.")
    return fitted, model if plan.holdout else _with_own_verdict(model, data, plan)


def fitted_head(data: Dataset, plan: Plan) -> Fitted:
    """Solve the head, and score each source image by a head that did not see it, or its site."""
    split, (head,), target = plan.split(data), plan.learners(), TARGETS[data.target]
    task, intensity = plan.task(data, split), plan.intensity(data, split)
    data, encoder = decoded_with(data, intensity), encoder_for(plan.settings)
    features = cached_features(data, encoder, split.rows).__getitem__
    train = known(data, task, split.sources if plan.settings.refit else split.train)
    anchors = class_anchors(data, task) if head.reads_names and target.reads_names else []
    head, parts = target.head(head), list(encoder.parts.values())
    sources = FrozenSources(
        train.rows, train.labels, train.domains, features, parts, anchors, values=train.values
    )

    cells = train.labels * len(task.domains) + train.domains
    folds = stratified_folds(units_of_rows(data, train.rows, plan.seed), cells)
    sources = replace(sources, folds=folds, own=encoder.summarised_outputs)
    if leaves_view_open(plan.overrides):
        needed = without_idle_tiles(encoder, head, sources)
        if needed is not encoder:
            encoder, features = needed, cached_features(data, needed, split.rows).__getitem__
            sources = replace(sources, features=features, parts=list(encoder.parts.values()))
    if plan.settings.copies:
        from unseen.deep.training.copies import copies_of

        positions, copies = copies_of(data, task, train, plan.settings.copies)
        made = cached_features(copies, encoder)[np.arange(len(copies))]
        share = plan.settings.copies_share
        sources = replace(sources, copies=Copies(train.rows[positions], made, share))
    solved = head.fit(sources)

    def outputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = features(rows)
        return found, solved(found)

    def scores(folds: np.ndarray) -> Scores:
        some = np.sort(np.random.default_rng(0).permutation(len(folds))[:_MOST_SCORED])
        logits = cross_validated(head, sources, folds, some)
        return Scores.of(data, task.classes, train.rows[some], logits)

    validation = scores(folds)
    # An image of a class that its fold's head lacks says nothing of the head that ships.
    own = validation.labels if task.has_classes else 0
    validation = validation[np.isfinite(validation.logits[np.arange(len(validation)), own])]
    unused = np.setdiff1d(known(data, task, split.validation).rows, train.rows)[:_MOST_SCORED]
    validation = validation.joined(Scores.of(data, task.classes, unused, outputs(unused)[1]))
    by_site = scores(site_folds(train.domains))
    by_site = replace(by_site, sites=data.domain.codes[by_site.rows])
    by_site = by_site[np.isfinite(by_site.logits).any(1)]
    return Fitted(
        data, split, task, intensity, encoder, solved, outputs, validation or None, by_site or None
    )


def _with_own_verdict(model: Model, data: Dataset, plan: Plan) -> Model:
    """Each fold is trained, calibrated and scored just as `compare` would do it."""
    folds, heldouts = folds_of(data, (), None) if len(data.domains) > 1 else [], []
    with progress("Holding out each site", len(folds)) as advance:
        for fold in folds:
            without = replace(plan, holdout=fold, stored_split=None)
            with suppress(UserError):  # the other sites lack what the head or its threshold needs
                fitted = fitted_head(data, without)
                heldouts.append(heldout_of(without, fitted, finished_model(without, fitted)))
            advance(1)
    if heldouts:
        return with_heldouts(model, [heldouts])
    why = "no site could be held out" if folds else "all its images come from one site"
    return replace(model, about=model.about.model_copy(update={"verdict": Verdict.untested(why)}))


def _validated(fitted: Fitted, only: np.ndarray | None = None) -> dict[str, float]:
    if (scores := fitted.validation) is None:
        return {}
    scores = scores if only is None else scores[np.isin(scores.rows, only)]
    return scores_by_domain(fitted.data, scores.rows, scores.logits, fitted.task.classes)


def _protocol_accuracies(fitted: Fitted) -> dict[str, dict[str, float | None]]:
    def accuracies(rows: np.ndarray) -> dict[str, float]:
        return scores_by_domain(fitted.data, rows, fitted.outputs(rows)[1], fitted.task.classes)

    split = fitted.split
    outer = accuracies(split.extra.get("out", split.test[:0])) | _validated(
        fitted, split.validation
    )
    return protocol_accuracies(accuracies(np.concatenate([split.train, split.test])), outer)
