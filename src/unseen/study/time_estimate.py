"""How long the runs ahead will take on this machine: features, trials, training and the report."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.splits import sample_of
from unseen.encoders.cache import uncached
from unseen.encoders.frozen import FrozenEncoder
from unseen.encoders.pace import pace
from unseen.learners.backbone_names import SMALL_CNN
from unseen.linear.cross_validation import FOLDS, site_folds
from unseen.linear.head import FrozenSources
from unseen.runs.cost import Cost
from unseen.runs.labelled import known
from unseen.runs.plan import Plan
from unseen.study.auto.shortlist import Shortlist
from unseen.study.auto.trials import planned_trials
from unseen.study.executors.base import Executor
from unseen.study.executors.on_local import LocalExecutor
from unseen.study.frozen import encoder_for
from unseen.study.machine import (
    SECONDS_TO_START_A_WORKER,
    default_workers,
    kind_of_device,
    runs_at_full_speed,
    threads_of_a_run,
    using_threads,
)
from unseen.study.sharding import compute_features
from unseen.support.progress import duration, log

_CROWDING = 1.2
"""Workers share caches and memory, and some end before the others."""
_SECONDS_TO_REPORT, _SECONDS_TO_FINISH_A_HEAD = 2.0, 0.3
_MOST_ROWS_TIMED = 4096
_VECTORS_STORED = 200
"""About how many vectors of features a model keeps: its statistics and its input check."""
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


def look_ahead(
    data: Dataset, pending: Sequence[Shortlist], executor: Executor, folder: Path
) -> int | None:
    """Find the plans' mistakes, say how long they will take, fill the caches, and pick workers."""
    if executor.has_own_gpus:  # this may be a login node, where nothing should be timed
        if kind_of_device(pending[0].asked.settings) != "cpu":  # or the runs need other features
            fill_caches(data, pending, executor, folder)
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
    if passes.images:
        fill_caches(data, pending, executor, folder)
    return runs.workers


def fill_caches(
    data: Dataset, pending: Sequence[Shortlist], executor: Executor, folder: Path
) -> None:
    """Before any run begins, so that all cores or all workers share the pass."""
    for encoder, images, rows in _passes(data, pending):
        compute_features(images, encoder, rows, executor, folder)


def forecast(data: Dataset, pending: Sequence[Shortlist], executor: Executor) -> Forecast:
    plans = [wanted.asked for wanted in pending]
    settings, workers = plans[0].settings, executor.workers
    with using_threads(threads_of_a_run(settings, executor)):
        seconds = seconds_of_runs(data, pending)
    shared = seconds - seconds_around(data, plans[0])
    if workers is None and isinstance(executor, LocalExecutor):
        workers = default_workers(data, plans, shared, executor)
    if (at_once := min(workers or 1, len(plans), runs_at_full_speed(settings, executor))) > 1:
        seconds += SECONDS_TO_START_A_WORKER + shared * (_CROWDING / at_once - 1)
    return Forecast(workers, seconds)


def seconds_of_runs(data: Dataset, pending: Sequence[Shortlist]) -> float:
    seconds = sum(seconds for seconds, _ in costs_of(data, pending))
    return seconds_around(data, pending[0].asked) + seconds


def costs_of(data: Dataset, pending: Sequence[Shortlist]) -> Iterator[tuple[float, int]]:
    """Each run's seconds and bytes. One timing of a method stands for all its folds and seeds."""
    costs: dict[str, Cost] = {}
    prepared, tried = set(), set()

    def cost_of(plan: Plan) -> Cost:
        if (kind := _kind(plan)) not in costs:
            costs[kind] = _time_a_head(data, plan) if plan.closed_form else _time_a_run(data, plan)
        return costs[kind]

    for wanted in pending:
        plan, cost = wanted.asked, cost_of(wanted.asked)
        seconds = cost.of_fitting(plan.settings) + cost.finish
        if cost.long_preparation:  # runs with one training split share it
            split = _kind(plan), plan.split(data).train.tobytes()
            seconds += cost.long_preparation * (split not in prepared)
            prepared.add(split)
        if wanted.candidates and plan.holdout not in tried:  # seeds share their trials
            tried.add(plan.holdout)
            for trials in planned_trials(data, wanted.candidates)[1].values():
                seconds += sum(cost_of(trial).of_fitting(trial.settings) for trial in trials)
        yield seconds, cost.stored_bytes


def _time_a_run(data: Dataset, plan: Plan) -> Cost:
    from unseen.deep.training.timing import time_a_run

    return time_a_run(data, plan)


def _time_a_head(data: Dataset, plan: Plan) -> Cost:
    """Noise stands in for the features. A head is also solved for each fold of its validation."""
    split, encoder, (head,) = plan.split(data), encoder_for(plan.settings), plan.learners()
    train = known(data, plan.task(data, split), split.sources)
    some = np.arange(0, len(train), -(-len(train) // _MOST_ROWS_TIMED))
    noise = np.random.default_rng(0).random((len(some), encoder.width), np.float32)
    labels = np.unique(train.labels[some], return_inverse=True)[1]
    parts = list(encoder.parts.values())
    started = time.perf_counter()
    head.solve(FrozenSources(np.arange(len(some)), labels, labels, noise.__getitem__, parts))
    solving = (time.perf_counter() - started) * len(train) / len(some)
    solves = 1 + FOLDS + len(np.unique(site_folds(train.domains)))
    stored = 4 * encoder.width * (_VECTORS_STORED + 2 * len(data.classes))
    return Cost(solves * solving, _SECONDS_TO_FINISH_A_HEAD + 2 * solving, stored_bytes=stored)


def _passes(
    data: Dataset, pending: Sequence[Shortlist]
) -> Iterator[tuple[FrozenEncoder, Dataset, np.ndarray]]:
    """The rows that each frozen encoder is shown: of the data, and of its restyled copies."""
    plans = {}
    for wanted in pending:
        for plan in (wanted.candidates or {"": wanted.asked}).values():
            if plan.settings.frozen:
                # The fold decides how deep images are scaled, and with the seed, the copies.
                fold = plan.holdout if plan.settings.copies or data.deep is not None else None
                seed = wanted.asked.seed if plan.settings.copies else 0
                plans[plan.settings, fold, seed] = replace(plan, seed=seed)
    for plan in plans.values():
        split, encoder = plan.split(data), encoder_for(plan.settings)
        images = decoded_with(data, plan.intensity(data, split))
        yield encoder, images, split.rows
        if plan.settings.copies:
            from unseen.deep.training.copies import copies_of

            task = plan.task(data, split)
            train = known(data, task, split.sources if plan.settings.refit else split.train)
            copies = copies_of(images, task, train, plan.settings.copies)[1]
            yield encoder, copies, np.arange(len(copies))


def passes_for(data: Dataset, pending: Sequence[Shortlist]) -> Passes:
    members: dict[str, FrozenEncoder] = {}
    keys: dict[str, list[np.ndarray]] = defaultdict(list)
    for encoder, images, rows in _passes(data, pending):
        for member in encoder.members:
            members[member.key] = member
            keys[member.key].append(images.pixel_keys[rows])
    counts = {key: uncached(np.concatenate(keys[key]), members[key]) for key in members}
    seconds = sum(n * pace(members[key]).per_image for key, n in counts.items() if n)
    return Passes(max(counts.values(), default=0), seconds)


def seconds_around(data: Dataset, plan: Plan) -> float:
    """The work that the runs share, before and after them."""
    checking = _SECONDS_TO_CHECK_AN_IMAGE * int(sample_of(data, plan.settings.most_images).sum())
    draws = bool(plan.holdout) and plan.settings.backbone != SMALL_CNN
    return checking + _SECONDS_TO_REPORT + _SECONDS_OF_HEATMAPS * draws


def _kind(plan: Plan) -> str:
    return plan.variant.text if plan.variant else plan.recipe
