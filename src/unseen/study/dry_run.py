"""`--dry-run`: a table of a command's runs, with their time and disk."""

from collections import Counter
from collections.abc import Callable, Sequence

from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.runs.plan import Plan
from unseen.runs.stored import StoredRun
from unseen.study.execute import Job
from unseen.study.time_estimate import costs_of, passes_for, seconds_around
from unseen.support.progress import duration
from unseen.support.tables import aligned, counted, wrap

OnPlan = Callable[[str], object]
"""Is given `plan_of` the runs before anything is written, and may raise to stop there."""


def plan_of(data: Dataset, jobs: Sequence[Job]) -> str:
    pending = [job.wanted for job in jobs if not StoredRun(job.folder).finished]
    costs = zip(pending, costs_of(data, pending), strict=True)
    by_method = map_reduce(costs, lambda each: _method(each[0].asked), lambda each: each[1])
    rows: list[list[object]] = [["Method", "Runs", "To train", "Time", "Disk"]]
    total = 0.0
    for method, count in Counter(_method(job.plan) for job in jobs).items():
        own = by_method.get(method, [])
        seconds, size = (sum(cost[at] for cost in own) for at in (0, 1))
        rows.append([method, count, len(own), duration(seconds), f"{size / 1e6:,.0f} MB"])
        total += seconds
    summary = [f"{counted(len(jobs), 'run')}, {len(pending):,} to train."]
    if pending:
        passes = passes_for(data, pending)
        if passes.images:
            images = counted(passes.images, "image")
            summary.append(f"The features of {images} take another {duration(passes.seconds)}.")
        total += passes.seconds + seconds_around(data, pending[0].asked)
        summary.append(f"One worker on this machine needs about {duration(total)} in all.")
        if any(wanted.asked.settings.frozen for wanted in pending):
            summary.append("The runs also share one copy of the frozen backbone's files.")
    summary += dict.fromkeys(note for job in jobs for note in job.plan.notes)
    return f"{aligned(rows)}\n\n{wrap(' '.join(summary))}"


def _method(plan: Plan) -> str:
    return plan.variant.text if plan.variant else plan.name
