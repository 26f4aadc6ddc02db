"""A process of the local pool. It reads jobs from standard input, and stops when that closes."""

import os
import pickle
import signal
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO

from unseen.study.executors.base import SECONDS_TO_SAVE, unpack
from unseen.support.faults import interruptible


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a method prints stays out of the answers
    # On Windows, loading NumPy's or SciPy's libraries hangs while a thread waits on the pipe that
    # is standard input (numpy#24290).
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    inbox: SimpleQueue[Any] = SimpleQueue()
    with suppress(KeyboardInterrupt, BrokenPipeError), interruptible():
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        perform = unpack(inbox.get())
        while True:
            pickle.dump(perform(pickle.loads(inbox.get())), answers)
            answers.flush()
    os._exit(0)  # every file is whole, and unloading PyTorch would take a second


def _listen(requests: BinaryIO, inbox: SimpleQueue[Any]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(requests))
    # The parent has closed the pipe, or has died.
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)
        inbox.put(None)  # on Windows, only this wakes a worker that is idle
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)


if __name__ == "__main__":
    serve()
