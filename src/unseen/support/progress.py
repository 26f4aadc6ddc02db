"""Progress bars and messages, all on standard error."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("unseen")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 30
_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_sampled_seconds: ContextVar[float | None] = ContextVar("sampled_seconds", default=None)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    TextColumn("left"),
    console=console,
    transient=True,
    refresh_per_second=2,
    redirect_stdout=False,
)


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield a function that advances it by a count.

    Bars nest. Where standard error is not a terminal, a line is logged every half minute.
    """
    if (seconds := _sampled_seconds.get()) is not None:
        yield _sampler(seconds, total - done)
        return
    if not console.is_terminal:
        yield _line_reporter(description, total, done)
        return
    task = _bars.add_task(printable(description), total=total, completed=done)
    _bars.start()
    try:
        yield lambda count: _bars.advance(task, count)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()


def _line_reporter(description: str, total: int, done: int) -> Callable[[int], None]:
    started = reported = time.monotonic()
    advanced = 0

    def advance(count: int) -> None:
        nonlocal advanced, reported
        advanced += count
        now = time.monotonic()
        if advanced and now - reported >= _SECONDS_BETWEEN_LINES:
            reported = now
            left = (now - started) / advanced * (total - done - advanced)
            log.info("%s: %d/%d, %s left", description, done + advanced, total, duration(left))

    return advance


def printable(text: str) -> str:
    """Names can hold terminal escapes. They are shown as `\\x1b`, and not obeyed."""
    return _CONTROLS.sub(lambda sign: ascii(sign[0])[1:-1], text)


class CutShort(BaseException):  # so that no handler of failures takes it for one
    def __init__(self, seconds_left: float) -> None:
        self.seconds_left = seconds_left


@contextmanager
def sampled(seconds: float) -> Iterator[None]:
    """In this block, work with a bar raises `CutShort` once it has gone on for `seconds`."""
    token = _sampled_seconds.set(seconds)
    try:
        yield
    finally:
        _sampled_seconds.reset(token)


def _sampler(seconds: float, total: int) -> Callable[[int], None]:
    marks: list[tuple[float, int]] = []

    def advance(count: int) -> None:
        marks.append((time.monotonic(), count + (marks[-1][1] if marks else 0)))
        # From the first mark, since the first piece also pays for starting.
        (began, first), (now, done) = marks[0], marks[-1]
        if now - began >= seconds and first < done < total:
            raise CutShort((now - began) / (done - first) * (total - done))

    return advance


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
