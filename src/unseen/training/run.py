"""One run, from its plan to its finished folder, continuing where it stopped."""

import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_map_only

from unseen.core.team import Team
from unseen.data.dataset import Dataset
from unseen.inference.model import save_model
from unseen.runs import stored
from unseen.runs.card import write_card
from unseen.runs.claim import claimed, config_of, require_same_run
from unseen.runs.metrics_log import Journal, require_tensorboard
from unseen.runs.stored import Result, StoredRun
from unseen.support.checkpoints import Checkpointer
from unseen.support.errors import UserError
from unseen.support.faults import explained
from unseen.support.files import write_json
from unseen.support.progress import log, progress
from unseen.support.tensor_files import save_state
from unseen.training.build import Built, build
from unseen.training.calibrate import calibrate
from unseen.training.heldout import add_every_accuracy, score_heldout
from unseen.training.plan import Plan
from unseen.training.trainer import Record

_SECONDS_WORTH_SAVING = 20


@dataclass
class _Account:
    """A run's time and notes, carried across interruptions."""

    notes: list[str]
    earlier_seconds: float = 0.0
    started: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self.started

    def warn(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            log.warning("%s", note)


class _TeamCheckpointer(Checkpointer):
    """The leader saves, and a signal to any process stops all of them after the same step."""

    def __init__(self, path: Path, seconds: float, team: Team) -> None:
        super().__init__(path, seconds)
        self._team = team

    def stop_signal(self) -> int:
        return self._team.highest(self.signalled)

    def save(self, state: Callable[[], Any]) -> None:
        if self._team.leads:
            super().save(state)


def run(data: Dataset, plan: Plan, folder: Path) -> StoredRun:
    """Train `plan` into `folder`, unless that has been done. In a team, the leader writes."""
    require_same_run(data, plan, folder)
    if not StoredRun(folder).finished:
        with explained():
            _complete(data, plan, folder)
    tidy(folder)
    return StoredRun(folder)


def tidy(folder: Path) -> None:
    """Drop the checkpoint of a finished run."""
    if StoredRun(folder).finished:
        with suppress(OSError):
            (folder / stored.CHECKPOINT).unlink()


def _complete(data: Dataset, plan: Plan, folder: Path) -> None:
    built = build(data, plan)  # first, so that a mistake in the settings leaves no folder behind
    trainer, team = built.trainer, built.trainer.team
    keeper = _TeamCheckpointer(folder / stored.CHECKPOINT, plan.settings.checkpoint_seconds, team)
    _check_machine(built)
    with ExitStack() as held:

        def begin() -> _Account | None:
            held.enter_context(claimed(folder))
            require_same_run(data, plan, folder)
            if StoredRun(folder).finished:  # by another command, while this one was building
                return None
            return _start(built, plan, folder, keeper)

        if (account := team.by_leader(begin)) is None:
            return
        if team.size > 1:
            state = team.by_leader(lambda: tree_map_only(Tensor, Tensor.cpu, trainer.state()))
            if not team.leads:
                trainer.restore(state)
        _train(built, plan, folder, keeper, account)
        team.by_leader(lambda: _store(built, plan, folder, account))


def _check_machine(built: Built) -> None:
    trainer = built.trainer
    if trainer.settings.tensorboard:
        require_tensorboard()
    if trainer.team.size > 1 and (rows := len(trainer.examples.batch(0))) < trainer.team.size:
        raise UserError(
            f"A step has {rows} images, too few for {trainer.team.size} processes. "
            "Raise --set batch_size, or start fewer processes."
        )


def _start(built: Built, plan: Plan, folder: Path, keeper: Checkpointer) -> _Account:
    if not (folder / stored.CONFIG).exists():
        keeper.discard()  # nothing says which run it is from
    if saved := keeper.load():
        account = _restore(built, saved, keeper.path)
        log.info("Continuing %s from step %d.", folder, built.trainer.position.step)
        write_json(folder / stored.CONFIG, config_of(built.data, plan))
        return account
    write_json(folder / stored.CONFIG, config_of(built.data, plan))
    account = _Account([])
    for note in plan.notes:
        account.warn(note)
    built.prepare(folder, account.warn)
    return account


def _restore(built: Built, saved: Any, path: Path) -> _Account:
    try:
        with explained():
            built.trainer.restore(saved["trainer"])
        return _Account(saved["notes"], saved["seconds"])
    except (RuntimeError, LookupError, TypeError, ValueError) as error:
        reason = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
        raise UserError(
            f"{path} does not fit this version of unseen or of the method ({reason}). Continue "
            "with the version that wrote it, or delete that file to start from the first step."
        ) from error


def _train(built: Built, plan: Plan, folder: Path, keeper: Checkpointer, account: _Account) -> None:
    trainer, settings = built.trainer, plan.settings

    def state() -> dict[str, Any]:
        return {"trainer": trainer.state(), "notes": account.notes, "seconds": account.seconds}

    title = plan.name + (f" without {', '.join(plan.holdout)}"[:40] if plan.holdout else "")
    bar = progress(title, settings.steps, trainer.position.step)
    with _journalled(built, folder), keeper, bar as advance, closing(trainer.steps()) as steps:
        for _ in steps:
            advance(1)
            keeper.tick(state)
        if keeper.signalled or keeper.unsaved_seconds > _SECONDS_WORTH_SAVING:
            keeper.save(state)  # scoring takes a while, and may yet be stopped or fail
    trainer.finish()


@contextmanager
def _journalled(built: Built, folder: Path) -> Iterator[None]:
    trainer, settings = built.trainer, built.trainer.settings
    if not trainer.team.leads:
        yield
        return
    with closing(Journal(folder, trainer.position.records, settings.tensorboard)) as journal:

        def monitor(record: Record) -> None:
            if settings.score_all_domains:
                add_every_accuracy(built, record)
            journal.add(record)

        trainer.monitor = monitor
        yield


def _store(built: Built, plan: Plan, folder: Path, account: _Account) -> None:
    trainer = built.trainer
    save_model(folder, built.task, trainer.recipe, built.backbone, trainer.network)
    if kept := {m.name: m.state_dict() for m in trainer.recipe if m.kept_for_analysis}:
        save_state(folder / stored.ANALYSIS_STATE, kept)
    calibration = calibrate(trainer)
    calibration.save(folder)
    evaluation, _ = trainer.validate(trainer.selected_step)
    scores: dict[str, stored.DomainScore] = {}
    if plan.holdout:
        heldout, scores, notes = score_heldout(built, calibration.temperature)
        heldout.save(folder / stored.HELDOUT)
        for note in notes:
            account.warn(note)
    result = Result(
        format=stored.FORMAT,
        seconds=account.seconds,
        selected_step=trainer.selected_step,
        source_accuracy=evaluation.accuracy if evaluation else None,
        classes=list(built.task.classes),
        domains=scores,
        notes=account.notes,
    )
    if plan.settings.score_all_domains and trainer.recipe.overriding("final_weights"):
        final: Record = {"step": trainer.selected_step}
        add_every_accuracy(built, final)
        result["accuracies"] = final["accuracies"]
    if "choice" in plan.tags:
        result["choice"] = plan.tags["choice"]
    write_card(folder, result, calibration, trainer.network.uses_other_images)
    write_json(folder / stored.RESULT, result)
