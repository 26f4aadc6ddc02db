"""Timing a little of a run, to tell how long all of it takes. Its mistakes show here too."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from unseen.data.dataset import Dataset
from unseen.deep.assemble import frozen_stages
from unseen.deep.randomness import seeded
from unseen.deep.training.build import Training, build
from unseen.deep.training.scoring import outputs_for
from unseen.deep.training.sources import prepare
from unseen.deep.training.storage import Storage
from unseen.deep.training.trainer import Trainer
from unseen.presets.preset import PLAIN
from unseen.runs.cost import Cost
from unseen.runs.plan import Plan

_MOST_STEPS_TIMED = 10
_SECONDS_TIMED = 0.3
_SECONDS_OF_PREPARATION = 2.0
_SECONDS_TO_SAVE = 0.3
_IMAGES_FOR_STATISTICS = 1000


class _CutShort(BaseException):  # so that no handler of failures takes it for one
    def __init__(self, seconds_left: float) -> None:
        self.seconds_left = seconds_left


def time_a_run(data: Dataset, plan: Plan) -> Cost:
    """What a gradient run costs on this machine. Noise takes the place of frozen features."""
    build(data, plan, alone=True, noise=True)  # only the first run pays for loading and decoding
    started = time.perf_counter()
    training = build(data, plan, alone=True, noise=True)
    building = time.perf_counter() - started
    split, image = training.split, _time_an_image(training)
    judged = min(len(split.sources), _IMAGES_FOR_STATISTICS) + 2 * len(split.validation)
    finish = image * (judged + len(split.rows) - len(split.sources)) + _SECONDS_TO_SAVE
    try:
        started = time.perf_counter()
        prepare(training, Storage(), _stopwatch)
    except _CutShort as rest:
        # It cannot step before it has prepared. Most such methods encode a second view.
        long = time.perf_counter() - started + rest.seconds_left
        plain = time_a_run(data, replace(plan, recipe=PLAIN.recipe, options={PLAIN.recipe: {}}))
        return replace(plain, step=2 * plain.step, long_preparation=long)
    start = building + time.perf_counter() - started
    step, evaluation = _time_a_step(training.trainer), image * len(split.validation)
    return Cost(start, finish, step, evaluation, stored_bytes=_stored_bytes(training))


def _stored_bytes(training: Training) -> int:
    kept = [method for method in training.trainer.recipe if method.kept_for_analysis]
    frozen = frozen_stages(training.task, training.backbone.encoder)
    states = (module.state_dict() for module in (frozen, training.network, *kept))
    return sum(getattr(value, "nbytes", 0) for state in states for value in state.values())


@contextmanager
def _stopwatch(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """In place of a progress bar: stops long work, and says how long the rest would take."""
    marks: list[tuple[float, int]] = []

    def advance(count: int) -> None:
        marks.append((time.monotonic(), count + (marks[-1][1] if marks else done)))
        # From the first mark, since the first piece also pays for starting.
        (began, first), (now, reached) = marks[0], marks[-1]
        if now - began >= _SECONDS_OF_PREPARATION and first < reached < total:
            raise _CutShort((now - began) / (reached - first) * (total - reached))

    yield advance


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _time_an_image(training: Training) -> float:
    feed = training.feed
    rows = next(feed.chunks(training.split.train))
    return _timed(lambda: outputs_for(training.network, feed, rows)) / len(rows)


def _time_a_step(trainer: Trainer) -> float:
    def step() -> None:
        trainer.update(0)
        trainer.updater.meter.discard()

    times: list[float] = []
    trainer.network.train()
    with seeded(trainer.device, "timing"):
        while len(times) < 2 or (
            len(times) < _MOST_STEPS_TIMED and sum(times[1:]) < _SECONDS_TIMED
        ):
            times.append(_timed(step))
    return sorted(times)[(len(times) - 1) // 2]
