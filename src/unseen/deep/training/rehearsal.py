"""Timing a little of a run, to tell how long all of it takes. Its mistakes show here too."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from unseen.data.dataset import Dataset
from unseen.deep.randomness import seeded
from unseen.deep.training.build import Built, build
from unseen.deep.training.fit import Keeper, fit
from unseen.deep.training.scoring import outputs_for
from unseen.deep.training.sources import prepare
from unseen.deep.training.trainer import Trainer, evaluation_interval
from unseen.presets.preset import PLAIN
from unseen.runs.plan import Plan
from unseen.support.progress import CutShort, sampled

_MOST_STEPS_TIMED = 10
_SECONDS_TIMED = 0.3
_SECONDS_OF_PREPARATION = 2.0
_SECONDS_TO_SAVE = 0.3
_IMAGES_CALIBRATED = 1000


@dataclass(frozen=True)
class Cost:
    """In seconds, without the pass that computes frozen features."""

    start: float
    """Building, and solving a head or preparing a method."""
    finish: float
    """Calibrating, scoring and saving."""
    step: float = 0.0
    evaluation: float = 0.0
    long_preparation: float = 0.0
    """One that was too long to rehearse whole, such as training a generator."""

    def of_fitting(self, plan: Plan) -> float:
        steps = plan.settings.steps
        evaluations = steps // evaluation_interval(plan.settings) + 1
        return self.start + steps * self.step + evaluations * self.evaluation


def rehearse(data: Dataset, plan: Plan) -> Cost:
    """Noise stands in for frozen features. Warm the process up first, or loading is counted."""
    started = time.perf_counter()
    built = build(data, plan, alone=True, stand_in=True)
    building = time.perf_counter() - started
    split, image = built.split, _time_an_image(built)
    calibrated = 2 * min(len(split.train), _IMAGES_CALIBRATED) + 3 * len(split.validation)
    scored = len(split.rows) - len(split.train) - len(split.validation)
    finish = image * (calibrated + scored) + _SECONDS_TO_SAVE
    if not isinstance(trainer := built.learner, Trainer):
        solving = _timed(lambda: fit(built, "A rehearsal"))
        return Cost(building + solving, finish + solving * plan.settings.refit)
    evaluation, started = image * len(split.validation), time.perf_counter()
    try:
        with Keeper().workplace() as folder, sampled(_SECONDS_OF_PREPARATION):
            prepare(built, folder, lambda note: None)
    except CutShort as rest:
        # It cannot step before it has prepared. Most such methods encode a second view.
        long = time.perf_counter() - started + rest.seconds_left
        plain = rehearse(data, replace(plan, recipe=PLAIN.recipe, options={PLAIN.recipe: {}}))
        return replace(plain, step=2 * plain.step, long_preparation=long)
    preparing = time.perf_counter() - started
    return Cost(building + preparing, finish, _time_a_step(trainer), evaluation)


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _time_an_image(built: Built) -> float:
    feed = built.examples.feed
    rows = next(feed.chunks(built.split.train))
    return _timed(lambda: outputs_for(built.network, feed, rows)) / len(rows)


def _time_a_step(trainer: Trainer) -> float:
    def step() -> None:
        trainer.update(0)
        trainer.updater.meter.discard()

    times: list[float] = []
    trainer.network.train()
    with seeded(trainer.device, "rehearsal"):
        while len(times) < 2 or (
            len(times) < _MOST_STEPS_TIMED and sum(times[1:]) < _SECONDS_TIMED
        ):
            times.append(_timed(step))
    return sorted(times)[(len(times) - 1) // 2]
