"""Saving a long loop's state on a timer, and before stopping on a signal."""

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any, Self

from unseen.deep.tensor_files import load_state, save_state
from unseen.support.array_files import DamagedFile
from unseen.support.errors import Interrupted
from unseen.support.faults import handling, stop_signals
from unseen.support.progress import log


class Checkpointer:
    """Use as a context around a loop, and call `tick` between its iterations.

    Inside the context SIGTERM and Ctrl-C wait for the next `tick`, which saves and raises
    `Interrupted`. A second Ctrl-C stops at once.
    """

    def __init__(self, path: Path, seconds: float) -> None:
        self.path = path
        self.seconds = seconds
        self.signalled = 0
        self._saved_at = time.monotonic()
        self._handlers = ExitStack()

    def __enter__(self) -> Self:
        self._handlers.enter_context(handling([signal.SIGINT, *stop_signals()], self._note_signal))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._handlers.close()
        if self.signalled and kind is None:
            raise Interrupted(self.signalled)

    def _note_signal(self, number: int, frame: FrameType | None) -> None:
        if self.signalled == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signalled = number

    def load(self) -> Any | None:
        """The saved state, or None if there is none that can be trusted."""
        if not self.path.exists():
            return None
        try:
            return load_state(self.path)
        except DamagedFile:
            log.warning("%s is damaged, so this work starts again from its first step.", self.path)
            return None

    @property
    def unsaved_seconds(self) -> float:
        return time.monotonic() - self._saved_at

    def tick(self, state: Callable[[], Any]) -> None:
        """Save `state()` if it is time to, and stop if a signal has come."""
        number = self.stop_signal()
        if number or self.unsaved_seconds >= self.seconds:
            self.save(state)
        if number:
            raise Interrupted(number)

    def stop_signal(self) -> int:
        return self.signalled

    def save(self, state: Callable[[], Any]) -> None:
        save_state(self.path, state())
        self._saved_at = time.monotonic()

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
