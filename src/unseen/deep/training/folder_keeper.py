"""What a run keeps in its folder while it is fitted, so that it can continue where it stopped."""

import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from unseen.deep.checkpoints import Checkpointer
from unseen.deep.core.team import Team
from unseen.deep.training.build import Built
from unseen.deep.training.fit import Keeper
from unseen.deep.training.heldout import add_every_accuracy
from unseen.deep.training.trainer import Trainer
from unseen.runs.metrics_log import MetricsLog, Record
from unseen.runs.stored import CHECKPOINT
from unseen.support.errors import UserError
from unseen.support.faults import explained
from unseen.support.progress import log

_SECONDS_WORTH_SAVING = 20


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


class FolderKeeper(Keeper):
    def __init__(self, built: Built, folder: Path) -> None:
        self._built, self._folder, self._settings = built, folder, built.task.settings
        seconds = self._settings.checkpoint_seconds
        self.checkpoints = _TeamCheckpointer(folder / CHECKPOINT, seconds, built.team)
        self.notes: list[str] = []
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The run's time so far, across interruptions."""
        return time.perf_counter() - self._started

    def warn(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            log.warning("%s", note)

    def restore(self, trainer: Trainer) -> bool:
        if not (saved := self.checkpoints.load()):
            return False
        try:
            with explained():
                trainer.restore(saved["trainer"])
            self.notes = list(dict.fromkeys([*saved["notes"], *self.notes]))
            self._started -= saved["seconds"]
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            reason = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
            raise UserError(
                f"{self.checkpoints.path} does not fit this version of unseen or of the method "
                f"({reason}). Continue with the version that wrote it, or delete that file to "
                "start from the first step."
            ) from error
        log.info("Continuing %s from step %d.", self._folder, trainer.position.step)
        return True

    @contextmanager
    def workplace(self) -> Iterator[Path]:
        yield self._folder

    @contextmanager
    def recording(self, earlier: list[Record]) -> Iterator[Callable[[Record], None]]:
        if not self._built.team.leads:
            yield lambda record: None
            return
        with closing(MetricsLog(self._folder, earlier, self._settings.tensorboard)) as metrics:

            def keep(record: Record) -> None:
                if self._settings.score_all_domains:
                    add_every_accuracy(self._built, record)
                metrics.add(record)

            yield keep

    @contextmanager
    def checkpointing(self, trainer: Trainer) -> Iterator[Callable[[], None]]:
        def state() -> dict[str, Any]:
            return {"trainer": trainer.state(), "notes": self.notes, "seconds": self.seconds}

        checkpoints = self.checkpoints
        with checkpoints:
            yield lambda: checkpoints.tick(state)
            if checkpoints.signalled or checkpoints.unsaved_seconds > _SECONDS_WORTH_SAVING:
                checkpoints.save(state)  # scoring takes a while, and may yet be stopped or fail
