"""A rehearsal of each recipe: it finds mistakes before any training, and tells the time ahead."""

import time
from collections.abc import Sequence
from dataclasses import replace

from unseen.comparisons.executors.base import Executor
from unseen.core.registry import AUTO
from unseen.data.dataset import Dataset
from unseen.support.progress import duration, log
from unseen.support.randomness import seeded
from unseen.training.build import build
from unseen.training.plan import Plan
from unseen.training.trainer import Trainer

_MOST_STEPS_TIMED = 10
_SECONDS_TIMED = 0.3
_EVALUATING_AND_SAVING = 1.2


def rehearse(data: Dataset, plans: Sequence[Plan], executor: Executor) -> None:
    """Fill the caches, build each recipe once, and log how long the runs should take."""
    if executor.has_own_gpus:
        return  # this may be a login node, and the first worker fills the caches far sooner
    workers = executor.workers or 1
    chooses = any(plan.name == AUTO for plan in plans)
    step_seconds: dict[str, float] = {}
    preparing = []
    for plan in {plan.recipe: plan for plan in plans}.values():
        built, passes = build(data, plan), 1
        if built.recipe.overriding("prepare"):
            # It cannot step before it has prepared. Most such methods encode a second view.
            preparing.append(plan.recipe)
            built, passes = build(data, replace(plan, recipe="erm", options={"erm": {}})), 2
        if isinstance(built.learner, Trainer):
            step_seconds[plan.recipe] = passes * _time_a_step(built.learner)
    seconds = sum(step_seconds.get(plan.recipe, 0) * plan.settings.steps for plan in plans)
    extras = [f"the preparation of {' and '.join(preparing)}"] if preparing else []
    extras += [f"any trials of {AUTO}"] if chooses else []
    log.info(
        "%d run%s to train: about %s%s%s.",
        len(plans),
        "" if len(plans) == 1 else "s",
        duration(max(1, seconds * _EVALUATING_AND_SAVING)),
        f" of this machine's work, shared by {workers} workers" if workers > 1 else "",
        f", plus {', and '.join(extras)}" if extras else "",
    )


def _time_a_step(trainer: Trainer) -> float:
    times: list[float] = []
    with seeded(trainer.device, "rehearsal"):
        while len(times) < 2 or (
            len(times) < _MOST_STEPS_TIMED and sum(times[1:]) < _SECONDS_TIMED
        ):
            started = time.perf_counter()
            trainer.update(0)
            trainer.updater.meter.discard()
            times.append(time.perf_counter() - started)
    return sorted(times)[(len(times) - 1) // 2]
