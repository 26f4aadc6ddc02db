"""Jobs on this machine: in this process, or in a pool of fresh ones."""

import os
import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing import Pipe, current_process
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

from loky import ProcessPoolExecutor

from unseen.study.executors.base import (
    ATTEMPTS,
    SECONDS_TO_SAVE,
    WORKER_ENVIRONMENT,
    Executor,
    Failure,
    Outcomes,
    Workload,
    unpack_once,
)
from unseen.support.errors import UserError
from unseen.support.faults import interruptible
from unseen.support.progress import console, log

_LOST = Failure("A worker died. If memory ran out, use fewer --workers.")
_packed = b""
"""In a worker, the workload that it was started with."""


class LocalExecutor(Executor):
    def __init__(self, workers: int | None, options: Mapping[str, str]) -> None:
        if options:
            raise UserError("The local executor has no options. Size it with --workers.")
        super().__init__(workers, options)

    def outcomes(self, workload: Workload) -> Outcomes:
        size = min(self.workers or 1, len(workload.jobs))
        if size > 1 and not current_process().daemon:  # which may start no process
            yield from _in_pool(workload, size)
        else:
            yield from enumerate(map(workload.perform, workload.jobs))


def _in_pool(workload: Workload, size: int) -> Outcomes:
    packed, starts = workload.packed(), Counter[int]()
    waiting, free = deque(range(len(workload.jobs))), list(range(size))
    workers: dict[int, _Worker] = {}
    running: dict[Future[Any], tuple[int, int]] = {}
    try:
        while waiting or running:
            while waiting and free:
                seat, position = free.pop(), waiting.popleft()
                if seat not in workers:
                    workers[seat] = _Worker(packed, environment_of(seat, workload))
                starts[position] += 1
                running[workers[seat].start(workload.jobs[position])] = seat, position
            ended = wait(running, return_when=FIRST_COMPLETED).done.pop()
            seat, position = running.pop(ended)
            free.append(seat)
            if not (error := ended.exception()):
                yield position, ended.result()
            elif not isinstance(error, BrokenExecutor):
                yield position, Failure(f"A worker could not start the job: {error!r}")
            else:
                workers.pop(seat).close()
                if starts[position] < ATTEMPTS:
                    log.warning("%s Another takes over its job.", _LOST.cause)
                    waiting.appendleft(position)
                else:
                    yield position, _LOST
    finally:
        for seat, _ in running.values():
            workers[seat].ask_to_stop()
        wait(running, SECONDS_TO_SAVE)
        for worker in workers.values():
            worker.close()


def environment_of(seat: int, workload: Workload) -> dict[str, str]:
    """Workers take the GPUs in turn, so there may be several on each."""
    environment = {**WORKER_ENVIRONMENT, **os.environ, "OMP_NUM_THREADS": str(workload.threads)}
    if count := workload.local_gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(number) for number in range(count)]
        environment["CUDA_VISIBLE_DEVICES"] = gpus[seat % count].strip()
    return environment


class _Worker:
    """A pool of one process, because a pool that loses a process kills all its others."""

    def __init__(self, packed: bytes, environment: Mapping[str, str]) -> None:
        self._line, self._far_end = Pipe()
        self._pool = ProcessPoolExecutor(
            1, initializer=_settle_in, initargs=(packed, self._far_end), env=environment
        )
        self._relay = threading.Thread(target=self._relay_messages, daemon=True)
        self._relay.start()

    def start(self, job: object) -> Future[Any]:
        try:
            return self._pool.submit(_perform, job)
        except BrokenExecutor as error:  # it died between two jobs
            (lost := Future[Any]()).set_exception(error)
            return lost

    def ask_to_stop(self) -> None:
        self._line.send(None)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)  # unloading PyTorch would take a second
        self._far_end.close()
        self._relay.join(1)

    def _relay_messages(self) -> None:
        """Through this process's log, which keeps its progress bars whole."""
        with self._line, suppress(EOFError, OSError):
            while True:
                log.handle(self._line.recv())


def _settle_in(packed: bytes, line: Connection) -> None:
    global _packed
    _packed = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    os.dup2(2, 1)  # standard output is for results
    console.is_interactive = False
    log.addHandler(QueueHandler(SimpleNamespace(put_nowait=line.send)))
    threading.Thread(target=_stop_on_cue, args=(line,), daemon=True).start()


def _stop_on_cue(line: Connection) -> None:
    """Save the run and stop, when the parent asks for that or dies."""
    with suppress(EOFError, OSError):
        line.recv()
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)
    time.sleep(SECONDS_TO_SAVE)
    os._exit(1)


def _perform(job: object) -> Any:
    try:
        with interruptible():
            return unpack_once(_packed)(job)
    except KeyboardInterrupt:
        os._exit(1)  # its run is saved, and the parent decides who goes on with it
