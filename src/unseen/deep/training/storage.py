"""What is stored of a fit as it goes: warnings, findings, metrics and checkpoints."""

import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from unseen.deep.checkpoints import Checkpointer
from unseen.deep.core.team import Team
from unseen.deep.training.build import Training
from unseen.deep.training.outputs import every_accuracy
from unseen.runs.metrics_log import MetricsLog, Record
from unseen.runs.stored import CHECKPOINT, StoredRun
from unseen.support.errors import UserError
from unseen.support.faults import explained
from unseen.support.progress import log

_SECONDS_WORTH_SAVING = 20


class Storage:
    """For a fit in memory, which leaves nothing behind but `notes`."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def warn(self, note: str) -> None:
        self.notes.append(note)

    def restore(self) -> bool:
        """Put the trainer where an interrupted fit stopped, if one did."""
        return False

    @contextmanager
    def folders(self) -> Iterator[tuple[Path, Path]]:
        """Where methods may leave findings, and pictures."""
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder), Path(folder)

    @contextmanager
    def recording(self) -> Iterator[Callable[[Record], None]]:
        """Yields what is given each evaluation, while its weights are in the network."""
        yield lambda record: None

    @contextmanager
    def checkpointing(self) -> Iterator[Callable[[], None]]:
        """Yields what is called after each step."""
        yield lambda: None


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


class FolderStorage(Storage):
    """For a run, which can continue where it stopped."""

    def __init__(self, training: Training, folder: Path) -> None:
        super().__init__()
        self._training, self._trainer, self._folder = training, training.trainer, folder
        self._settings = training.task.settings
        seconds = self._settings.checkpoint_seconds
        self.checkpoints = _TeamCheckpointer(folder / CHECKPOINT, seconds, self._trainer.team)
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """The run's time so far, across interruptions."""
        return time.perf_counter() - self._started

    def warn(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
            log.warning("%s", note)

    def restore(self) -> bool:
        if not (saved := self.checkpoints.load()):
            return False
        try:
            with explained():
                self._trainer.restore(saved["trainer"])
            self.notes = list(dict.fromkeys([*saved["notes"], *self.notes]))
            self._started -= saved["seconds"]
        except (RuntimeError, LookupError, TypeError, ValueError) as error:
            reason = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
            raise UserError(
                f"{self.checkpoints.path} does not fit this version of unseen or of the method "
                f"({reason}). Continue with the version that wrote it, or delete that file to "
                "start from the first step."
            ) from error
        log.info("Continuing %s from step %d.", self._folder, self._trainer.position.step)
        return True

    @contextmanager
    def folders(self) -> Iterator[tuple[Path, Path]]:
        yield self._folder, StoredRun(self._folder).pictures

    @contextmanager
    def recording(self) -> Iterator[Callable[[Record], None]]:
        if not self._trainer.team.leads:
            yield lambda record: None
            return
        earlier = self._trainer.position.records
        with closing(MetricsLog(self._folder, earlier, self._settings.tensorboard)) as metrics:

            def keep(record: Record) -> None:
                if self._settings.score_all_domains:
                    record["accuracies"] = every_accuracy(self._training, record["step"])
                metrics.add(record)

            yield keep

    @contextmanager
    def checkpointing(self) -> Iterator[Callable[[], None]]:
        def state() -> dict[str, Any]:
            return {"trainer": self._trainer.state(), "notes": self.notes, "seconds": self.seconds}

        checkpoints = self.checkpoints
        with checkpoints:
            yield lambda: checkpoints.tick(state)
            if checkpoints.signalled or checkpoints.unsaved_seconds > _SECONDS_WORTH_SAVING:
                checkpoints.save(state)  # scoring takes a while, and may yet be stopped or fail
