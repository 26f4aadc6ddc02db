"""The default path: cached features, a head solved in closed form, and its own evidence."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.splits import units_of_rows
from unseen.encoders.cache import cached_features
from unseen.linear.calibration import Calibration
from unseen.linear.cross_validation import cross_validated, site_folds, stratified_folds
from unseen.linear.decision import DecisionRule
from unseen.linear.head import Copies, FrozenSources
from unseen.model.model import Model
from unseen.runs.claim import begun
from unseen.runs.evidence import Scores, with_new_sites
from unseen.runs.finish import Fitted, finished_model
from unseen.runs.labelled import known
from unseen.runs.plan import Plan
from unseen.runs.results import (
    leaks_across_sites,
    protocol_accuracies,
    scores_by_domain,
    store_results,
)
from unseen.stats.verdict import Verdict
from unseen.study.frozen import class_anchors, encoder_for
from unseen.support.errors import UserError
from unseen.support.progress import log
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

    def folds_of(sources: FrozenSources) -> np.ndarray:
        cells = sources.labels * len(task.domains) + sources.domains
        return stratified_folds(units_of_rows(data, sources.rows, plan.seed), cells)

    sources = replace(sources, folds=folds_of(sources), own=encoder.summarised_outputs)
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

    def scores(sources: FrozenSources, folds: np.ndarray) -> Scores:
        some = np.sort(np.random.default_rng(0).permutation(len(folds))[:_MOST_SCORED])
        logits = cross_validated(head, sources, folds, some)
        return Scores.of(data, task.classes, sources.rows[some], logits)

    def validation_of(sources: FrozenSources, unused: np.ndarray) -> Scores | None:
        found = scores(sources, folds_of(sources))
        # An image of a class that its fold's head lacks says nothing of the head that ships.
        own = found.labels if task.has_classes else 0
        found = found[np.isfinite(found.logits[np.arange(len(found.rows)), own])]
        return found.joined(Scores.of(data, task.classes, unused, outputs(unused)[1])) or None

    unused = np.setdiff1d(known(data, task, split.validation).rows, train.rows)[:_MOST_SCORED]
    by_site = scores(sources, site_folds(train.domains))
    by_site = replace(by_site, sites=data.domain.codes[by_site.rows])
    by_site = by_site[np.isfinite(by_site.logits).any(1)]
    validation = validation_of(sources, unused)
    fitted = Fitted(
        data, split, task, intensity, encoder, solved, outputs, validation, by_site or None
    )
    model = finished_model(plan, fitted)
    if plan.holdout:  # its held-out domains give its verdict
        return fitted, model
    leaked = leaks_across_sites(plan, fitted)
    return fitted, _with_own_verdict(
        model, fitted, leaked, sources, lambda s: validation_of(s, unused[:0])
    )


def _with_own_verdict(
    model: Model,
    fitted: Fitted,
    leaked: np.ndarray,
    sources: FrozenSources,
    validation_of: Callable[[FrozenSources], Scores | None],
) -> Model:
    """Each source site, as judged by a head and a threshold that did not see it."""
    if (scores := fitted.by_site) is None or scores.sites is None:
        one_site = len(fitted.task.domains) == 1
        why = "all its images come from one site" if one_site else "each class has its own site"
        about = model.about.model_copy(update={"verdict": Verdict.untested(why)})
        return replace(model, about=about)
    folds, point, sites = site_folds(sources.domains), model.rule.calibration.point, {}
    fold_of_scores = folds[sources.rows.searchsorted(scores.rows)]
    for fold in np.unique(fold_of_scores):
        rule = model.rule
        if point.rate and (inner := validation_of(sources.only(folds != fold)[0])):
            with suppress(UserError):  # too few images to set it on, so it decides without one
                rule = DecisionRule(
                    Calibration.fit(inner.logits, inner.labels), None, rule.referral
                )
                rule = replace(rule, calibration=rule.calibration.at(point))
        # A label's threshold and a number's slope change answers, so they must not see the site.
        if not fitted.task.has_classes and (inner := validation_of(sources.only(folds != fold)[0])):
            rule = model.target.rule(
                inner, inner.labels, len(model.classes), fitted.task.scale, point
            )
            rule = replace(rule, max_error=model.rule.max_error)
        others = scores[fold_of_scores != fold] or None
        rule = model.target.with_errors(rule, others)
        for site in np.unique(scores.sites[fold_of_scores == fold]):
            here = scores[scores.sites == site].per_unit(fitted.data, model.rule, model.about.pool)
            sites[fitted.data.domains[site]] = [here.judged_by(rule, model.target)]
    return with_new_sites(model, model.classes, dict(sorted(sites.items())), leaked)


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
