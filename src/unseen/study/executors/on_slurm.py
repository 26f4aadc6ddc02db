"""Runs as the tasks of Slurm job arrays, submitted through submitit."""

import getpass
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unseen.study.executors.base import (
    SECONDS_TO_SAVE,
    Executor,
    Failure,
    Outcomes,
    Workload,
    unpack,
)
from unseen.support.errors import Interrupted, UnseenError, UserError, import_extra
from unseen.support.faults import interruptible
from unseen.support.files import fingerprint
from unseen.support.progress import log

_NUMBERS = {"time": 240, "array_size": 1000}
_SET_HERE = ("array", "job-name", "output", "error", "signal", "nodes", "ntasks")
_MOST_TIME_LIMITS = 100
_SECONDS_BETWEEN_POLLS = (1, 2, 5, 10)
_SECONDS_FOR_A_FILE_TO_SHOW = 60
_SECONDS_FOR_A_REQUEUE_SIGNAL = 5
_MOST_POLLS_UNANSWERED = 60


class SlurmExecutor(Executor):
    def __init__(self, workers: int | None, options: Mapping[str, str]) -> None:
        super().__init__(workers, options)
        flags = {name.replace("_", "-"): value for name, value in options.items()}
        self._minutes, self._array_size = (
            _positive(name, flags.pop(name.replace("_", "-"), str(default)))
            for name, default in _NUMBERS.items()
        )
        for name in flags.keys() & _SET_HERE:
            raise UserError(f"unseen sets sbatch's --{name} itself. Drop that option.")
        if (gpus := flags.pop("gpus", "0")) != "0":
            flags["gres"] = ",".join(filter(None, [flags.get("gres"), f"gpu:{gpus}"]))
        self._flags = flags
        self._submitit = import_extra("submitit", "slurm", "--executor slurm")
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise UserError(
                "Slurm's commands (sbatch, srun, squeue) are not on the PATH. "
                "Run this on the cluster's login node, or use --executor local."
            )

    @property
    def is_cluster(self) -> bool:
        return True

    @property
    def has_own_gpus(self) -> bool:
        return "gpu" in self._flags.get("gres", "") or any("gpus-" in f for f in self._flags)

    def outcomes(self, workload: Workload) -> Outcomes:
        packed, queue = workload.packed(), _Queue(f"unseen-{fingerprint(str(workload.folder))[:8]}")
        if queue.tasks():
            raise UserError(
                f"Jobs of an earlier command are still writing to {workload.folder}. "
                f"Wait for them, or stop them with: scancel --name {queue.name}"
            )
        folder = Path(tempfile.mkdtemp(prefix="slurm-", dir=workload.folder))
        task, keep_logs = _Task(folder / "workload.pickle"), False
        try:
            task.workload.write_bytes(packed)
            for first in range(0, len(workload.jobs), self._array_size):
                jobs = workload.jobs[first : first + self._array_size]
                array = self._submit(task, jobs, queue.name, workload.threads)
                for index, outcome in _follow(array, queue):
                    keep_logs |= isinstance(outcome, Failure)
                    yield first + index, outcome
        finally:
            queue.cancel()
            task.workload.unlink(missing_ok=True)
            if not keep_logs:
                shutil.rmtree(folder, ignore_errors=True)

    def _submit(self, task: "_Task", jobs: Sequence[Any], name: str, threads: int) -> list[Any]:
        engine = self._submitit.SlurmExecutor(task.workload.parent, _MOST_TIME_LIMITS)
        flags = {flag.replace("-", "_"): value for flag, value in self._flags.items()}
        engine.update_parameters(
            job_name=name,
            time=self._minutes,
            cpus_per_task=threads,
            array_parallelism=self.workers or len(jobs),
            stderr_to_stdout=True,
            wckey=None,
            additional_parameters={"requeue": True, **flags},
        )
        try:
            array = engine.map_array(task, [pickle.dumps(job) for job in jobs])
        except self._submitit.core.utils.FailedJobError as error:
            raise UserError(
                f"Slurm refused the jobs: {str(error).strip()}. Check the options of --executor."
            ) from error
        log.info("Submitted job %s. Its logs are in %s.", array[0].job_id, task.workload.parent)
        return array


def _follow(array: Sequence[Any], queue: "_Queue") -> Outcomes:
    """Watches the queue, not the accounting database, which not every cluster has."""
    running, pauses = dict(enumerate(array)), iter(_SECONDS_BETWEEN_POLLS)
    left_at: dict[int, float] = {}
    while running:
        time.sleep(next(pauses, _SECONDS_BETWEEN_POLLS[-1]))
        queued = queue.tasks()
        for index, job in list(running.items()):
            if job.job_id in queued:
                left_at.pop(index, None)
                continue
            waited = time.monotonic() - left_at.setdefault(index, time.monotonic())
            if job.paths.result_pickle.exists() or waited >= _SECONDS_FOR_A_FILE_TO_SHOW:
                yield index, _outcome(running.pop(index))


def _outcome(job: Any) -> Any:
    if job.paths.result_pickle.exists() and job.exception() is None:
        return job.result()
    return Failure(
        f"Slurm's job {job.job_id} was cancelled, ran out of memory or could not start. "
        f"See {job.paths.stdout}; if there is none, the nodes cannot write there."
    )


class _Queue:
    """This user's jobs of one name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._filter = [f"--name={name}", f"--user={getpass.getuser()}"]
        self._has_answered = False

    def tasks(self) -> set[str]:
        command = ["squeue", "--all", "--noheader", "--array", "--format=%i", *self._filter]
        for _ in range(_MOST_POLLS_UNANSWERED):
            answer = subprocess.run(command, capture_output=True, text=True)
            if answer.returncode == 0:
                self._has_answered = True
                return set(answer.stdout.split())
            if not self._has_answered:
                break
            time.sleep(_SECONDS_BETWEEN_POLLS[-1])  # a controller that restarts keeps its jobs
        self._has_answered = False
        raise UnseenError(f"Slurm does not answer: {answer.stderr.strip()}")

    def cancel(self) -> None:
        subprocess.run(["scancel", *self._filter], capture_output=True)
        deadline = time.monotonic() + SECONDS_TO_SAVE
        while self.tasks() and time.monotonic() < deadline:
            time.sleep(1)


class _Task:
    """One run on a node. Before a time limit or a pre-emption it saves, and is queued again."""

    def __init__(self, workload: Path) -> None:
        self.workload = workload

    def __call__(self, job: bytes) -> Any:
        warnings: list[int] = []

        def on_warning(number: int, _: object) -> None:
            warnings.append(number)
            signal.raise_signal(signal.SIGTERM)

        # submitit's handler requeues and exits at once, so it has to wait for the checkpoint.
        requeue: Any = signal.signal(signal.SIGUSR2, on_warning)
        try:
            with interruptible():
                return unpack(self.workload.read_bytes())(pickle.loads(job))
        except Interrupted as stop:
            if not warnings:  # some clusters send it just after SIGTERM; others requeue unasked
                time.sleep(_SECONDS_FOR_A_REQUEUE_SIGNAL)
            if warnings:
                requeue(signal.SIGUSR2, None)
            sys.exit(stop.exit_status)

    def checkpoint(self, job: bytes) -> Any:
        """What submitit queues again: the same call, as the run's folder holds its state."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


def _positive(name: str, text: str) -> int:
    if not (text.isdecimal() and int(text)):
        unit = "minutes" if name == "time" else "runs"
        raise UserError(f"The slurm executor's {name} is a number of {unit}, not {text!r}.")
    return int(text)
