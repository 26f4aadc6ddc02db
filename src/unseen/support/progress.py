"""Progress bars and messages, all on standard error."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

log = logging.getLogger("unseen")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_TICKS = 0.5
_SECONDS_BEFORE_A_LINE = 4
_SECONDS_BETWEEN_LINES = 30
_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")


@contextmanager
def progress(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show what is happening and the time left, and yield a function that advances the count.

    Bars nest, and quick work shows none. Where standard error is not a terminal, a line is logged
    after a few seconds, and then every half minute.
    """
    task = _Task(printable(description), total, done)
    with _display.showing(task):
        yield task.advance


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """As `progress`, for work that has nothing to count. It can also decorate a function."""
    with progress(description, None):
        yield


@contextmanager
def never_silent(description: str) -> Iterator[None]:
    """Around a whole command. It logs a line in any long wait that no task accounts for."""
    with _display.showing(_Task(description, None, 0, is_fallback=True)):
        yield


def hide_bars() -> None:
    """Call it before results go to the same terminal. The next task brings the bars back."""
    _display.hide()


@dataclass(eq=False)
class _Task:
    description: str
    total: int | None
    done_before: int
    advanced: int = 0
    started: float = field(default_factory=time.monotonic)
    is_shown: bool = False
    is_fallback: bool = False

    @property
    def done(self) -> int:
        return self.done_before + self.advanced

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def advance(self, count: int) -> None:
        self.advanced += count

    def status(self) -> str:
        count = "" if self.total is None else f"{self.done:,}/{self.total:,}, "
        if self.total is None or not self.advanced:
            return f"{count}{duration(self.seconds)} so far"
        return f"{count}{duration(self.seconds / self.advanced * (self.total - self.done))} left"


class _Display:
    """A thread of its own shows the tasks, so that work which never advances is shown too."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._bars = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._is_hidden, self._silent_since = False, 0.0

    @contextmanager
    def showing(self, task: _Task) -> Iterator[None]:
        with self._lock:
            if not self._tasks:
                self._ended, self._silent_since = threading.Event(), task.started
                threading.Thread(target=self._tick, args=(self._ended,), daemon=True).start()
            self._tasks.append(task)
            self._is_hidden = False
        try:
            yield
        finally:
            with self._lock:
                self._tasks.remove(task)
                if not self._tasks:
                    self._ended.set()
                if all(other.is_fallback for other in self._tasks):
                    self.hide()
                    for fallback in self._tasks:  # the last line may name the task that ended
                        fallback.is_shown &= not task.is_shown

    def hide(self) -> None:
        with self._lock:
            self._is_hidden = True
            self._bars.stop()

    def _tick(self, ended: threading.Event) -> None:
        while not ended.wait(_SECONDS_BETWEEN_TICKS):
            with self._lock:
                if ended.is_set():
                    return
                lasting = [task for task in self._tasks if task.seconds >= _SECONDS_BETWEEN_TICKS]
                tasks = [task for task in lasting if not task.is_fallback]
                if tasks and console.is_interactive:
                    self._draw(tasks)
                elif lasting:
                    self._log_if_due(tasks or lasting)

    def _draw(self, tasks: list[_Task]) -> None:
        rows = Table.grid(padding=(0, 1))
        for task in tasks:
            rows.add_row(task.description, ProgressBar(task.total, task.done, 24), task.status())
        if not self._is_hidden:
            self._bars.start()
            self._bars.update(rows, refresh=True)
        self._note_shown(tasks)

    def _log_if_due(self, tasks: list[_Task]) -> None:
        silence = time.monotonic() - self._silent_since
        unshown = max((task.seconds for task in tasks if not task.is_shown), default=-1)
        if min(silence, unshown) >= _SECONDS_BEFORE_A_LINE or silence >= _SECONDS_BETWEEN_LINES:
            # With the outer tasks, so that a counter which starts again says whose it is.
            log.info("%s", " > ".join(f"{task.description}: {task.status()}" for task in tasks))
            self._note_shown(tasks)

    def _note_shown(self, tasks: list[_Task]) -> None:
        self._silent_since = time.monotonic()
        for task in tasks:
            task.is_shown = True


_display = _Display()


def printable(text: str) -> str:
    """Names can hold terminal escapes. They are shown as `\\x1b`, and not obeyed."""
    return _CONTROLS.sub(lambda sign: ascii(sign[0])[1:-1], text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"


@contextmanager
def unrepeated_warnings(given: set[str]) -> Iterator[None]:
    """Drop the warnings that are in `given`, and add the others to it."""

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno != logging.WARNING:
            return True
        new = record.getMessage() not in given
        given.add(record.getMessage())
        return new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            console.print(f"Warning: {printable(record.getMessage())}", style="yellow")
        else:
            console.print(printable(record.getMessage()))


def show_messages() -> None:
    """Print the library's messages, unless the program has set up logging for them."""
    if not log.hasHandlers():
        log.addHandler(_ConsoleHandler())
        log.propagate = False
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)
