"""What a machine can do to a run, put in words that say what to do about it."""

import errno
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from unseen.support.errors import Interrupted, UnseenError

CONTINUES = "Finished work is kept, and the same command continues from there."
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# PyTorch has no common class for these, and this module must not import it.
_NO_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED")


@contextmanager
def explained() -> Iterator[None]:
    """Turn a full disk or a full device into an `UnseenError`."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        target = error.filename2 or error.filename  # A copy names its source first.
        where = Path(str(target)).parent if target else "--out or the cache"
        raise UnseenError(
            f"No room is left for writing to {where} ({error.strerror}). Free some space, or "
            f"move the cache with UNSEEN_CACHE. {CONTINUES}"
        ) from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in _NO_MEMORY):
            raise
        raise UnseenError(
            "The device ran out of memory. To continue this run, use fewer --workers, "
            "--set recompute_activations=true or --set precision=bf16. Otherwise lower "
            "--set batch_size or --image-size, with another --out."
        ) from error


@contextmanager
def interruptible() -> Iterator[None]:
    """Let SIGTERM and a closed terminal unwind the program as Ctrl-C does."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        raise Interrupted(number)

    with handling(stop_signals(), interrupt):
        yield


def stop_signals() -> list[signal.Signals]:
    """What asks a program to stop, Ctrl-C aside. Under nohup, a closed terminal does not."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGHUP] if hangs_up else [signal.SIGTERM]


@contextmanager
def handling(
    numbers: Iterable[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    """Handle these signals inside the block, if this is the thread that gets them."""
    gets_signals = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if gets_signals}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)
