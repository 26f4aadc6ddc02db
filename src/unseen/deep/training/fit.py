"""Fitting either kind of learner. It needs no folder, so runs and trials share it."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from unseen.deep.core import Head
from unseen.deep.training.build import Built
from unseen.deep.training.examples import Labelled, known
from unseen.deep.training.sources import frozen_sources, prepare
from unseen.deep.training.trainer import Trainer
from unseen.runs.metrics_log import Record
from unseen.support.progress import progress


class Keeper:
    """What is kept of a fit as it goes. This one keeps nothing; a run's has a folder."""

    def warn(self, note: str) -> None:
        """Tell the user something about this fit."""

    def restore(self, trainer: Trainer) -> bool:
        """Put the trainer where an interrupted fit stopped, if one did."""
        return False

    @contextmanager
    def workplace(self) -> Iterator[Path]:
        """Where methods may leave pictures and findings."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)

    @contextmanager
    def recording(self, earlier: list[Record]) -> Iterator[Callable[[Record], None]]:
        """Yields what is given each evaluation, while its weights are in the network."""
        yield lambda record: None

    @contextmanager
    def checkpointing(self, trainer: Trainer) -> Iterator[Callable[[], None]]:
        """Yields what is called after each step."""
        yield lambda: None


def fit(built: Built, title: str, keeper: Keeper | None = None) -> None:
    """Learn from the sources, and leave the weights to ship in `built.network`."""
    learner, keeper = built.learner, keeper or Keeper()
    if isinstance(learner, Head):
        built.team.by_leader(lambda: _solve_and_validate(built, learner, keeper))
    else:
        _descend(built, learner, title, keeper)


def refit(built: Built) -> None:
    """With the setting `refit`, give a head its validation images too. Measure on them first."""
    if isinstance(head := built.learner, Head) and built.task.settings.refit:
        _solve(built, head, known(built.data, built.task, built.split.sources))


@torch.no_grad()
def _solve(built: Built, head: Head, examples: Labelled) -> None:
    weight, bias = head.solve(frozen_sources(built, examples))
    built.network.head.load_state_dict({"weight": weight, "bias": bias})
    built.network.eval()


def _solve_and_validate(built: Built, head: Head, keeper: Keeper) -> None:
    started = time.perf_counter()
    _solve(built, head, built.examples.train)
    record: Record = {"step": 0, "step_seconds": time.perf_counter() - started}
    if evaluation := built.validate(0)[0]:
        record |= {"source_loss": evaluation.loss, "source_accuracy": evaluation.accuracy}
    with keeper.recording([]) as keep:
        keep(record)


def _descend(built: Built, trainer: Trainer, title: str, keeper: Keeper) -> None:
    def start() -> None:
        if not keeper.restore(trainer):
            with keeper.workplace() as folder:
                prepare(built, folder, keeper.warn)

    team = built.team
    team.by_leader(start)
    if team.size > 1:
        state = team.by_leader(lambda: tree_map_only(Tensor, Tensor.cpu, trainer.state()))
        if not team.leads:
            trainer.restore(state)
    with (
        keeper.recording(trainer.position.records) as trainer.monitor,
        keeper.checkpointing(trainer) as after_step,
        progress(title, trainer.settings.steps, trainer.position.step) as advance,
        closing(trainer.steps()) as steps,
    ):
        for _ in steps:
            advance(1)
            after_step()
    trainer.finish()
