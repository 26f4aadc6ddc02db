"""How long the runs ahead will take on this machine: features, trials, training and the report."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.splits import sample_of
from unseen.deep.backbones.load import SMALL_CNN, Backbone
from unseen.deep.features.cached import frozen_rows, uncached
from unseen.deep.features.pace import pace
from unseen.deep.training.build import backbone_for, build
from unseen.deep.training.copies import copies_of
from unseen.deep.training.device import pick_device
from unseen.deep.training.examples import known
from unseen.deep.training.fit import fit
from unseen.deep.training.rehearsal import Cost, rehearse
from unseen.runs.plan import Plan, split_of, task_of
from unseen.study.auto.shortlist import Shortlist
from unseen.study.auto.trials import planned_trials
from unseen.study.executors.base import Executor
from unseen.study.executors.on_local import LocalExecutor
from unseen.study.machine import (
    SECONDS_TO_START_A_WORKER,
    default_workers,
    runs_at_full_speed,
    threads_of_a_run,
    using_threads,
)
from unseen.support.progress import duration, log

_CROWDING = 1.2
"""Workers share caches and memory, and some end before the others."""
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


@dataclass(frozen=True)
class Forecast:
    workers: int | None
    """What to give the executor."""
    seconds: float
    """Until the last run ends, without the frozen features' pass."""


def look_ahead(data: Dataset, pending: Sequence[Shortlist], executor: Executor) -> int | None:
    """Find the plans' mistakes, say how long they will take, fill the caches, and pick workers."""
    if executor.has_own_gpus:  # this may be a login node, and a worker fills the caches far sooner
        return executor.workers
    runs, passes = forecast(data, pending, executor), passes_for(data, pending)
    features = f", {duration(passes.seconds)} of it for the features of {passes.images:,} images"
    workers = min(runs.workers or 1, len(pending))
    log.info(
        "%d run%s to train%s: about %s%s%s.",
        len(pending),
        "" if len(pending) == 1 else "s",
        f", {workers} at a time" if workers > 1 else "",
        duration(passes.seconds + runs.seconds),
        "" if isinstance(executor, LocalExecutor) else " on this machine",
        features if passes.seconds >= 1 else "",
    )
    if passes.images:  # here, where all cores work on it
        build(data, pending[0].asked)
        for plan in filter(_copies, _frozen_plans(pending)):
            backbone, _, copies = _images_of(data, plan)
            for each in copies:
                frozen_rows(each, backbone, device=pick_device(plan.settings.device))
    return runs.workers


def forecast(data: Dataset, pending: Sequence[Shortlist], executor: Executor) -> Forecast:
    plans = [wanted.asked for wanted in pending]
    settings, workers = plans[0].settings, executor.workers
    with using_threads(threads_of_a_run(settings, executor)):
        seconds = seconds_of_runs(data, pending)
    shared = seconds - _seconds_around(data, plans[0])
    if workers is None and isinstance(executor, LocalExecutor):
        workers = default_workers(data, plans, shared, executor)
    if (at_once := min(workers or 1, len(plans), runs_at_full_speed(settings, executor))) > 1:
        seconds += SECONDS_TO_START_A_WORKER + shared * (_CROWDING / at_once - 1)
    return Forecast(workers, seconds)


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


def _frozen_plans(pending: Sequence[Shortlist]) -> list[Plan]:
    plans = {}
    for wanted in pending:
        for plan in (wanted.candidates or {"": wanted.asked}).values():
            if plan.settings.frozen:
                # Only copies depend on the fold and the seed.
                run = (plan.holdout, wanted.asked.seed, most) if (most := _copies(plan)) else None
                plans[plan.settings, run] = replace(plan, seed=wanted.asked.seed)
    return list(plans.values())


def passes_for(data: Dataset, pending: Sequence[Shortlist]) -> Passes:
    members: dict[str, Backbone] = {}
    digests: dict[str, list[np.ndarray]] = defaultdict(list)
    for backbone, seen, copies in (_images_of(data, plan) for plan in _frozen_plans(pending)):
        for member in backbone.members:
            members[member.key] = member
            digests[member.key] += [seen, *(each.digests for each in copies)]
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


def _images_of(data: Dataset, plan: Plan) -> tuple[Backbone, np.ndarray, list[Dataset]]:
    """The backbone, the digests of the images that it sees, and their restyled copies."""
    split = split_of(data, plan)
    task, copies = task_of(data, plan, split), []
    if most := _copies(plan):
        refits = plan.settings.refit and plan.closed_form
        for rows in (split.train, split.sources) if refits else (split.train,):
            copies.append(copies_of(data, task, known(data, task, rows), most)[1])
    return backbone_for(task), data.digests[split.rows], copies


def _warm_up(data: Dataset, plan: Plan) -> None:
    """Do what only the first run pays for: loading, decoding and reading the class names."""
    built = build(data, plan, alone=True, stand_in=True)
    if plan.closed_form:
        fit(built, "A rehearsal")
