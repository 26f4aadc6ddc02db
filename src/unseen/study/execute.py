"""Carrying out many runs, so that one failure does not stop the others."""

import gc
import os
import sys
import time
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unseen.data.dataset import Dataset
from unseen.learners.backbone_names import split_names
from unseen.learners.devices import process_count
from unseen.learners.learner import Learner
from unseen.learners.registry import method_class, register, split_recipe
from unseen.runs.claim import require_same_run
from unseen.runs.plan import Plan
from unseen.runs.record import RunRecord
from unseen.runs.stored import StoredRun
from unseen.study.auto.shortlist import Shortlist, carry_out
from unseen.study.executors import executor_for
from unseen.study.executors.base import Executor, Failure, Workload
from unseen.study.machine import threads_of_a_run, using_threads
from unseen.study.run import drop_checkpoint
from unseen.support import plugins
from unseen.support.allocator import reuse_freed_memory
from unseen.support.errors import UnseenError, UserError
from unseen.support.plugins import OwnBackbone
from unseen.support.progress import log, progress, show_messages, unrepeated_warnings

_SECONDS_FOR_A_LOST_WORKER_TO_LET_GO = 60
_SECONDS_FOR_A_SHARED_DISK_TO_CATCH_UP = 60
_THIS_PROCESS = uuid.uuid4()
_NOT_SHARED = "A worker does not see the same {} as this machine. Put --out on a shared disk."


@dataclass(frozen=True)
class Job:
    wanted: Shortlist
    folder: Path

    @property
    def plan(self) -> Plan:
        return self.wanted.asked


def checked_executor(executor: str, workers: int | None) -> Executor:
    """Refuse a sweep that cannot be carried out. It is cheap, so call it before any work."""
    if process_count() > 1:
        raise UserError(
            "torchrun shares out one run, so it goes with `unseen train` alone. "
            "Share out many runs with --workers or --executor."
        )
    return executor_for(executor, workers)


def records_of(data: Dataset, jobs: Sequence[Job]) -> list[RunRecord]:
    """One for each method and variant, with the plain methods first."""
    plans = {(job.plan.recipe, str(job.plan.variant)): job.plan for job in jobs}.values()
    return [plan.record(data) for plan in sorted(plans, key=lambda plan: bool(plan.variant))]


def execute(
    data: Dataset, jobs: Sequence[Job], *, workers: int | None = None, executor: str = "local"
) -> dict[Path, str]:
    """Do the jobs that are not finished, and return the cause of each failure by folder.

    Where the user's mistakes leave no run finished, the first of them is raised instead.
    """
    engine = checked_executor(executor, workers)
    for job in jobs:
        require_same_run(job.plan.record(data), job.folder)
        drop_checkpoint(job.folder)
    pending = [job for job in jobs if not StoredRun(job.folder).finished]
    if not pending:
        return {}
    if (workers or 1) > 1:  # runs with trials are the longest, and should not be left till last
        pending.sort(key=lambda job: (job.plan.seed, len(job.wanted.candidates or ()) < 2))
    _release_gpu_memory()
    failures: dict[Path, Failure] = {}
    with (
        progress("Runs", len(jobs), len(jobs) - len(pending)) as advance,
        closing(engine.outcomes(_workload(data, pending, engine))) as outcomes,
    ):
        for position, failure in outcomes:
            if failure := failure or _await_result(pending[position].folder):
                failures[pending[position].folder] = failure
                log.warning("%s failed: %s", pending[position].folder, failure.cause)
            advance(1)
    if len(failures) == len(jobs) and all(failure.is_mistake for failure in failures.values()):
        raise UserError(failures[jobs[0].folder].cause)
    return {job.folder: failures[job.folder].cause for job in jobs if job.folder in failures}


def _await_result(folder: Path) -> Failure | None:
    """A network disk may take a while to show what another machine has written."""
    for _ in range(_SECONDS_FOR_A_SHARED_DISK_TO_CATCH_UP):
        if StoredRun(folder).finished:
            return None
        time.sleep(1)
    return Failure(_NOT_SHARED.format(folder), is_mistake=True)


def _workload(data: Dataset, jobs: Sequence[Job], engine: Executor) -> Workload:
    settings = jobs[0].plan.settings
    threads = threads_of_a_run(settings, engine)
    plans = [plan for job in jobs for plan in (job.plan, *(job.wanted.candidates or {}).values())]
    names = {name for recipe in {plan.recipe for plan in plans} for name in split_recipe(recipe)}
    every = {plan.settings for plan in plans}
    used = {name for each in every for name in (*split_names(each.backbone), each.augment)}
    placed = [replace(job, folder=job.folder.absolute()) for job in jobs]
    for parent in (parents := {job.folder.parent for job in placed}):
        parent.mkdir(parents=True, exist_ok=True)  # by which a worker knows the disk for shared
    return Workload(
        perform=_Performer(
            data,
            [method_class(name) for name in sorted(names)],
            threads,
            {name: own for name, own in plugins.backbones.items() if name in used},
            {name: own for name, own in plugins.augmentations.items() if name in used},
        ),
        jobs=placed,
        threads=threads,
        device=settings.device,
        folder=Path(os.path.commonpath(list(parents))),
    )


@dataclass(frozen=True)
class _Performer:
    """Does a job in any process as the one that made it would."""

    data: Dataset
    methods: list[type[Learner]]
    threads: int
    backbones: dict[str, OwnBackbone] = field(default_factory=dict)
    augmentations: dict[str, Any] = field(default_factory=dict)
    log_level: int = field(default_factory=log.getEffectiveLevel)
    home: uuid.UUID = _THIS_PROCESS
    warned: set[str] = field(default_factory=set)

    def __call__(self, job: Job) -> Failure | None:
        try:
            if self.home != _THIS_PROCESS:
                self._settle_in(job.folder)
            with using_threads(self.threads), unrepeated_warnings(self.warned):
                carry_out(self.data, job.wanted, job.folder)
            failure = None
        except UnseenError as error:
            failure = Failure(str(error), isinstance(error, UserError))
        except Exception as error:
            log.debug("%s failed", job.folder, exc_info=True)
            failure = Failure(f"{type(error).__name__}: {error}")
        _release_gpu_memory()
        return failure

    def _settle_in(self, folder: Path) -> None:
        if not folder.parent.is_dir():
            raise UserError(_NOT_SHARED.format(folder.parent))
        log.setLevel(self.log_level)
        show_messages()
        reuse_freed_memory()
        plugins.backbones |= self.backbones
        plugins.augmentations |= self.augmentations
        for method in self.methods:
            register(method)
        if folder.is_dir():  # the worker that had this run may still be saving it
            with (
                suppress(Timeout),
                FileLock(folder / ".lock", _SECONDS_FOR_A_LOST_WORKER_TO_LET_GO),
            ):
                pass


def _release_gpu_memory() -> None:
    """Other workers may be on the same GPU."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
