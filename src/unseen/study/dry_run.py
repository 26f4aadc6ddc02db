"""Planning and rehearsing a command's runs, and stopping there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from unseen.data.dataset import Dataset
from unseen.runs.stored import CONFIG, StoredRun
from unseen.study.execute import Job
from unseen.study.executors import executor_for
from unseen.study.time_estimate import forecast, passes_for, seconds_of_runs
from unseen.support.progress import duration
from unseen.support.tables import aligned, counted, wrap

_asked = ContextVar("dry_run", default=False)


class _Planned(Exception):
    """Carries the list of runs out of the call that would have trained them."""


@contextmanager
def dry_run() -> Iterator[None]:
    """A command inside prints its runs and their time, and ends before it writes anything."""
    token = _asked.set(True)
    try:
        yield
    except _Planned as planned:
        print(planned)
    finally:
        _asked.reset(token)


def stop_if_dry(data: Dataset, jobs: Sequence[Job]) -> None:
    if not _asked.get():
        return
    rows: list[list[object]] = [["Run", "Method", "Held out", "Seed", "State"]]
    for job in jobs:
        plan = job.plan
        method = plan.variant.text if plan.variant else plan.name
        holdout = ", ".join(plan.holdout) or "none"
        rows.append([job.folder.name, method, holdout, plan.seed, _state(job.folder)])
    pending = [job.wanted for job in jobs if not StoredRun(job.folder).finished]
    summary = [f"{counted(len(jobs), 'run')}, {len(pending):,} to train."]
    if pending:
        alone = forecast(data, pending, executor_for("local", 1)).seconds if len(jobs) > 1 else None
        runs, passes = alone or seconds_of_runs(data, pending), passes_for(data, pending)
        summary.append(
            f"One worker on this machine needs about {duration(runs + passes.seconds)}, "
            "with any features, generators and trials."
        )
    summary += dict.fromkeys(note for job in jobs for note in job.plan.notes)
    raise _Planned(f"{aligned(rows)}\n\n{wrap(' '.join(summary))}")


def _state(folder: Path) -> str:
    if StoredRun(folder).finished:
        return "done"
    return "begun" if (folder / CONFIG).exists() else "new"
