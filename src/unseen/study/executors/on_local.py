"""Runs on this machine: in this process, or in a pool of fresh ones.

The pools of `concurrent.futures` and loky kill every worker when one is lost, cannot ask a worker
to save and stop, and leave orphans when the parent is killed.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, cast

from unseen.study.executors import pool_worker
from unseen.study.executors.base import (
    ATTEMPTS,
    SECONDS_TO_SAVE,
    WORKER_ENVIRONMENT,
    Executor,
    Failure,
    Outcomes,
    Workload,
)
from unseen.support.errors import UserError
from unseen.support.progress import console, log

_LOST = object()


class LocalExecutor(Executor):
    def __init__(self, workers: int | None, options: Mapping[str, str]) -> None:
        if options:
            raise UserError("The local executor has no options. Size it with --workers.")
        super().__init__(workers, options)

    def outcomes(self, workload: Workload) -> Outcomes:
        size = min(self.workers or 1, len(workload.jobs))
        if size > 1:
            yield from _in_pool(workload, size)
        else:
            yield from enumerate(map(workload.perform, workload.jobs))


def _in_pool(workload: Workload, size: int) -> Outcomes:
    packed = workload.packed()
    waiting, free = deque(range(len(workload.jobs))), list(range(size))
    answers: SimpleQueue[tuple[int, int, Any]] = SimpleQueue()
    workers: dict[int, _Worker] = {}
    starts: Counter[int] = Counter()
    try:
        while waiting or len(free) < size:
            while waiting and free:
                seat, position = free.pop(0), waiting.popleft()
                if seat not in workers:
                    workers[seat] = _Worker(packed, environment_of(seat, workload))
                starts[position] += 1
                workers[seat].ask(workload.jobs[position], answers, (seat, position))
            seat, position, answer = answers.get()
            free.insert(0, seat)
            if answer is _LOST:
                answer = Failure(workers.pop(seat).cause_of_loss())
                if starts[position] < ATTEMPTS:
                    log.warning("%s Another takes over its job.", answer.cause)
                    waiting.appendleft(position)
                    continue
            yield position, answer
    finally:
        for worker in workers.values():
            worker.dismiss()
        for worker in workers.values():
            worker.wait()


def environment_of(seat: int, workload: Workload) -> dict[str, str]:
    """Workers take the GPUs in turn, so there may be several on each."""
    environment = {**WORKER_ENVIRONMENT, **os.environ, "OMP_NUM_THREADS": str(workload.threads)}
    if count := workload.local_gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(number) for number in range(count)]
        environment["CUDA_VISIBLE_DEVICES"] = gpus[seat % count].strip()
    return environment


class _Worker:
    def __init__(self, packed: bytes, environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", pool_worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={
                **environment,
                "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
                "PYTHONIOENCODING": "utf-8:backslashreplace",
            },
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._unsent: list[object] = [packed]
        self._last_line = ""
        self._relay = threading.Thread(target=self._relay_messages, daemon=True)
        self._relay.start()

    def ask(self, job: object, answers: SimpleQueue[Any], label: tuple[int, int]) -> None:
        """Have the job done, and put the label and the answer in the queue."""
        messages, self._unsent = [*self._unsent, pickle.dumps(job)], []

        def converse() -> None:
            try:
                for message in messages:
                    pickle.dump(message, self._requests)
                self._requests.flush()
                answer = pickle.load(cast(IO[bytes], self._process.stdout))
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                answer = _LOST
            answers.put((*label, answer))

        threading.Thread(target=converse, daemon=True).start()

    def dismiss(self) -> None:
        """Ask the process to save its run and stop."""
        with suppress(OSError):
            self._requests.close()

    def wait(self) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_SAVE)
        self._process.kill()
        self._relay.join(1)
        return self._process.wait()

    def cause_of_loss(self) -> str:
        self.dismiss()
        status = self.wait()
        if status < 0:
            return f"A worker died of signal {-status}. If memory ran out, use fewer --workers."
        return f"A worker failed: {self._last_line}." if status else "A worker was stopped."

    def _relay_messages(self) -> None:
        """Print through this process's console, which keeps its progress bars whole."""
        with cast(IO[bytes], self._process.stderr) as lines:
            for line in lines:
                self._last_line = line.decode(errors="replace").rstrip()
                console.print(self._last_line)
