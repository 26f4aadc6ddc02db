"""How long the runs ahead will take on this machine: features, trials, training and the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.auto.shortlist import Shortlist
from unseen.auto.trials import planned_trials
from unseen.backbones.load import SMALL_CNN, Backbone
from unseen.comparisons.executors.base import Executor
from unseen.data.dataset import Dataset
from unseen.data.splits import sample_of
from unseen.features.cached import uncached
from unseen.features.pace import pace
from unseen.support.progress import duration, log
from unseen.training.build import backbone_for, build
from unseen.training.copies import copies_of
from unseen.training.device import pick_device
from unseen.training.examples import known
from unseen.training.fit import fit
from unseen.training.plan import Plan, split_of, task_of
from unseen.training.rehearsal import Cost, rehearse

_SECONDS_TO_REPORT = 2.0
_SECONDS_OF_HEATMAPS = 12.0
"""Their number is set to take about this, unless the network is small."""
_SECONDS_TO_CHECK_AN_IMAGE = 0.003
"""For near-duplicates, once in a comparison."""


@dataclass(frozen=True)
class Passes:
    images: int
    """How many a frozen backbone has yet to see, restyled copies included."""
    seconds: float


def look_ahead(data: Dataset, pending: Sequence[Shortlist], executor: Executor) -> None:
    """Find the plans' mistakes, say how long they will take, and fill the caches."""
    if executor.has_own_gpus:
        return  # this may be a login node, and the first worker fills the caches far sooner
    runs, passes = seconds_of_runs(data, pending), passes_for(data, pending)
    workers = executor.workers or 1
    features = f", {duration(passes.seconds)} of it for the features of {passes.images:,} images"
    log.info(
        "%d run%s to train: about %s%s%s.",
        len(pending),
        "" if len(pending) == 1 else "s",
        duration(passes.seconds + runs),
        f" of this machine's work, shared by {workers} workers" if workers > 1 else "",
        features if passes.seconds >= 1 else "",
    )
    if passes.images:  # here, where all cores work on it
        build(data, pending[0].asked)


def seconds_of_runs(data: Dataset, pending: Sequence[Shortlist]) -> float:
    """Each recipe or variant is rehearsed once, and stands for all its folds, seeds and trials."""
    costs: dict[str, Cost] = {}

    def cost_of(plan: Plan) -> Cost:
        if (kind := _kind(plan)) not in costs:
            if plan.closed_form or not costs:
                _warm_up(data, plan)
            costs[kind] = rehearse(data, plan)
        return costs[kind]

    seconds, long, tried = _seconds_around(data, pending[0].asked), {}, set()
    for wanted in pending:
        plan, cost = wanted.asked, cost_of(wanted.asked)
        seconds += cost.of_fitting(plan) + cost.finish
        if cost.long_preparation:  # runs with one training split share it
            long[_kind(plan), split_of(data, plan).train.tobytes()] = cost.long_preparation
        if wanted.candidates and plan.holdout not in tried:  # seeds share their trials
            tried.add(plan.holdout)
            for trials in planned_trials(data, wanted.candidates)[1].values():
                seconds += sum(cost_of(trial).of_fitting(trial) for trial in trials)
    return seconds + sum(long.values())


def passes_for(data: Dataset, pending: Sequence[Shortlist]) -> Passes:
    plans = {}
    for wanted in pending:
        for plan in (wanted.candidates or {"": wanted.asked}).values():
            if plan.settings.frozen:
                # Only copies depend on the fold and the seed.
                run = (plan.holdout, wanted.asked.seed, most) if (most := _copies(plan)) else None
                plans[plan.settings, run] = replace(plan, seed=wanted.asked.seed)
    members: dict[str, Backbone] = {}
    digests: dict[str, list[np.ndarray]] = defaultdict(list)
    for backbone, seen in (_images_of(data, plan) for plan in plans.values()):
        for member in backbone.members:
            members[member.key] = member
            digests[member.key].append(seen)
    counts = {key: uncached(np.concatenate(digests[key]), members[key]) for key in members}
    device = pick_device(pending[0].asked.settings.device)
    seconds = sum(n * pace(members[key], device).per_image for key, n in counts.items() if n)
    return Passes(max(counts.values(), default=0), seconds)


def _seconds_around(data: Dataset, plan: Plan) -> float:
    """The work that the runs share, before and after them."""
    checking = _SECONDS_TO_CHECK_AN_IMAGE * int(sample_of(data, plan.settings.most_images).sum())
    draws = bool(plan.holdout) and plan.settings.backbone != SMALL_CNN
    return checking + _SECONDS_TO_REPORT + _SECONDS_OF_HEATMAPS * draws


def _kind(plan: Plan) -> str:
    return plan.variant.text if plan.variant else plan.recipe


def _copies(plan: Plan) -> int:
    return max(learner.copies_wanted(plan.settings) for learner in plan.learners())


def _images_of(data: Dataset, plan: Plan) -> tuple[Backbone, np.ndarray]:
    split = split_of(data, plan)
    task, digests = task_of(data, plan, split), [data.digests[split.rows]]
    if most := _copies(plan):
        refits = plan.settings.refit and plan.closed_form
        for rows in (split.train, split.sources) if refits else (split.train,):
            digests.append(copies_of(data, task, known(data, task, rows), most)[1].digests)
    return backbone_for(task), np.concatenate(digests)


def _warm_up(data: Dataset, plan: Plan) -> None:
    """Do what only the first run pays for: loading, decoding and reading the class names."""
    built = build(data, plan, alone=True, stand_in=True)
    if plan.closed_form:
        fit(built, "A rehearsal")
