"""How a command ends when it cannot finish: a sentence and an exit status, never a traceback."""

import errno
import io
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO, cast

from typer.core import TyperGroup

from unseen.support.errors import Interrupted, UnseenError, UserError, needs_torch
from unseen.support.faults import CONTINUES, explained, interruptible
from unseen.support.files import is_partial
from unseen.support.progress import console, hide_bars, log, printable

_CLOSED_PIPE = 141
_BAD_PATH = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.EEXIST, errno.EISDIR}
_BAD_PATH |= {errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP}
_SECONDS_FOR_THE_LEADER_TO_FAIL = 10


class Commands(TyperGroup):
    """Catches inside Typer, which would report every signal as Ctrl-C."""

    def invoke(self, ctx: Any) -> Any:
        with _reported(), redirect_stdout(cast(TextIO, _TextOnly(sys.stdout))):
            return super().invoke(ctx)


class _TextOnly:
    """A stream through which no name can steer the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_terminal = stream, stream.isatty()

    def write(self, text: str) -> int:
        if self._is_terminal:
            hide_bars()
        return self._stream.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def escape_unencodable_output() -> None:
    """A name that standard output's encoding lacks must not cost the user the results."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        with suppress(OSError):  # the stream may have been redirected since it was opened
            sys.stdout.reconfigure(errors="backslashreplace")


def silence_followers() -> None:
    """Under torchrun, only the first process prints."""
    if _rank():
        log.setLevel(logging.ERROR)
        console.quiet = True
        _discard_output()


@contextmanager
def _reported() -> Iterator[None]:
    try:
        with interruptible(), explained(), needs_torch("This command"):
            yield
            sys.stdout.flush()
    except KeyboardInterrupt as stop:
        console.print(f"Stopped. {CONTINUES}")
        sys.exit(
            (stop if isinstance(stop, Interrupted) else Interrupted(signal.SIGINT)).exit_status
        )
    except BrokenPipeError:
        _discard_output()  # or Python complains when it flushes at exit
        sys.exit(_CLOSED_PIPE)
    except UnseenError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        if error.filename is None:
            raise
        failure = _file_failure(error)
        _fail(str(failure), failure.exit_status)


def _file_failure(error: OSError) -> UnseenError:
    path = Path(str(error.filename))
    cause = f"Cannot use {path.parent if is_partial(path) else path}: {error.strerror}."
    if error.errno in _BAD_PATH:
        return UserError(f"{cause} Check that path and its permissions, or choose another --out.")
    return UnseenError(cause)


def _fail(message: str, status: int) -> NoReturn:
    if rank := _rank():
        # If the leader fails too, it says why, and torchrun ends this process meanwhile.
        with suppress(KeyboardInterrupt):
            time.sleep(_SECONDS_FOR_THE_LEADER_TO_FAIL)
            console.quiet, message = False, f"Process {rank}: {message}"
    console.print(f"Error: {printable(message)}", style="red")
    sys.exit(status)


def _rank() -> int:
    return int(os.environ.get("RANK", 0)) if "LOCAL_RANK" in os.environ else 0


def _discard_output() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
