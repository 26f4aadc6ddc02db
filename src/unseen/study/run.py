"""One run into its folder, whichever kind of learner it has."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from unseen.data.dataset import Dataset
from unseen.learners.devices import process_count
from unseen.model.model import Model
from unseen.runs.claim import require_same_run
from unseen.runs.finish import Fitted, finished_model
from unseen.runs.plan import Plan
from unseen.runs.stored import CHECKPOINT, StoredRun
from unseen.study.train_head import fitted_head, head_model, train_head
from unseen.support.faults import explained
from unseen.support.progress import log

T = TypeVar("T")


def run(data: Dataset, plan: Plan, folder: Path) -> StoredRun:
    """Train `plan` into `folder`, unless that has been done."""
    require_same_run(plan.record(data), folder)
    if not StoredRun(folder).finished:
        plan = replace(plan, stored_split=StoredRun(folder).split())
        with explained():
            if plan.closed_form:
                on_one_process(plan, lambda: train_head(data, plan, folder))
            else:
                from unseen.deep.training.run import train_network

                train_network(data, plan, folder)
    drop_checkpoint(folder)
    return StoredRun(folder)


def on_one_process(plan: Plan, work: Callable[[], T]) -> T:
    """Under torchrun the first process works, and all get its result."""
    if process_count() == 1:
        return work()
    from unseen.deep.training.device import join_team, pick_device

    return join_team(pick_device(plan.settings.device)).by_leader(work)


def fitted_in_memory(data: Dataset, plan: Plan, description: str, warn: bool = False) -> Fitted:
    if plan.closed_form:
        return fitted_head(data, plan)
    from unseen.deep.training.run import fitted_in_memory

    return fitted_in_memory(data, plan, description, warn=warn)


def model_in_memory(data: Dataset, plan: Plan) -> Model:
    """The model that `run` would store."""
    for note in plan.notes:
        log.warning("%s", note)
    if plan.closed_form:
        return head_model(data, plan)[1]
    return finished_model(plan, fitted_in_memory(data, plan, plan.name, warn=True))


def drop_checkpoint(folder: Path) -> None:
    if StoredRun(folder).finished:
        with suppress(OSError):
            (folder / CHECKPOINT).unlink()
