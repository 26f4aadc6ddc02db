"""Giving a stored run another operating point or intended use, with its data and no training."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.learners.settings import DECISION_SETTINGS
from unseen.model.folder import open_model, update_model
from unseen.model.model import Model
from unseen.runs.claim import write_record
from unseen.runs.finish import Fitted, finished_model, validation_scores
from unseen.runs.operating import MOVING
from unseen.runs.plan import Plan
from unseen.runs.results import store_results
from unseen.runs.stored import CONFIG, StoredRun
from unseen.study.auto.shortlist import Shortlist, choose
from unseen.study.train_head import head_model
from unseen.support.outputs import claimed
from unseen.support.progress import log

RESTATED = DECISION_SETTINGS | {"intended_use"}


def restate(data: Dataset, wanted: Shortlist, folder: Path) -> None:
    """Give the run in `folder`, if there is one, the values that `wanted` has for `RESTATED`."""
    run = StoredRun(folder)
    if not (folder / CONFIG).exists() or run.is_old:
        return
    then, now = vars(run.record.settings), vars(wanted.asked.settings)
    changed = {name for name in RESTATED if then[name] != now[name]}
    if not changed and MOVING not in run.record.tags:
        return
    plan = replace(choose(data, wanted.as_chosen_in(run.record)), stored_split=run.split())
    record = plan.record(data)
    with claimed(folder):
        if run.finished:
            for name in sorted(changed):
                log.info("%s was %s, and becomes %s.", name, then[name], now[name])
            if changed == {"intended_use"} and MOVING not in run.record.tags:
                model = open_model(folder)
                about = model.about.model_copy(update={"intended_use": now["intended_use"]})
                update_model(replace(model, about=about), folder)
            else:
                fitted, model = _finished_anew(data, plan, folder)  # first, as it may refuse
                write_record(
                    record.model_copy(update={"tags": record.tags | {MOVING: True}}), folder
                )
                kept = {"seconds", "selected_step", "source_accuracy", "accuracies"}
                outcome = run.outcome.model_dump(include=kept)
                store_results(plan, fitted, model, folder, run.outcome.notes, **outcome)
        write_record(record, folder)


def _finished_anew(data: Dataset, plan: Plan, folder: Path) -> tuple[Fitted, Model]:
    """A head is solved again from cached features. A network scores its validation images again."""
    if plan.closed_form:
        return head_model(data, plan)
    model, split = open_model(folder, plan.settings.device), plan.split(data)

    def outputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sites = data.domain.codes[rows]  # one at a time, for a network that reads its whole batch
        each = [model.read_data(data, rows[sites == site]) for site in np.unique(sites)]
        back = sites.argsort(kind="stable").argsort()
        features = np.concatenate([readout.features for readout in each])
        return features[back], np.concatenate([readout.logits for readout in each])[back]

    task, intensity = plan.task(data, split), model.about.intensity
    decoded = decoded_with(data, intensity)
    validation = validation_scores(decoded, task, split, outputs)
    fitted = Fitted(decoded, split, task, intensity, model.encoder, model.head, outputs, validation)
    return fitted, finished_model(plan, fitted)
