"""Evidence that reaches a finished model: a comparison's verdict, and a test set's scores."""

from pathlib import Path

import numpy as np
from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.learners.settings import DECISION_SETTINGS
from unseen.model.evaluation import answered
from unseen.model.folder import open_model, update_model
from unseen.model.model import Model
from unseen.runs.evidence import TEST, groups_of, performance, with_new_sites, with_performance
from unseen.runs.operating import redecided
from unseen.runs.record import RunRecord
from unseen.runs.results import domain_score
from unseen.runs.stored import RESULT, StoredRun, find_runs
from unseen.stats.metrics import Answers, units_of
from unseen.support.errors import UserError, listing
from unseen.support.files import write_json
from unseen.support.outputs import claimed

_OF_ONE_RUN = frozenset({"holdout", "seed", "refit", "intended_use", *DECISION_SETTINGS})


def runs_like(record: RunRecord, comparison: Path) -> list[StoredRun]:
    """The comparison's runs that trained as `record` does, each without some sites."""
    runs = [run for run in find_runs([comparison]) if run.finished and not run.damaged_file]
    runs = [run for run in runs if run.record.holdout and run.record.name == record.name]
    if not runs:
        raise UserError(f"{comparison} has no finished run of {record.name}. Check --comparison.")
    if runs[0].record.data.fingerprint != record.data.fingerprint:
        raise UserError(f"{comparison} was made on other images or labels. Check --comparison.")
    differences = {run: run.record.changes_in(record, _OF_ONE_RUN) for run in runs}
    if all(differences.values()):
        raise UserError(
            f"{comparison} tested {record.name} with other settings "
            f"({listing(min(differences.values(), key=len))}), so its verdict is not this model's."
        )
    return [run for run in runs if not differences[run]]


def add_evidence(run: StoredRun, test: Dataset | None, compared: list[StoredRun]) -> StoredRun:
    if run.is_old or not (test or compared):
        return run
    model, outcome = open_model(run.folder, run.record.settings.device), run.outcome
    updated = _with_verdict_of(compared, model, run.record) if compared else model
    if test:
        names, answers, refer = _scored(model, test)
        updated = with_performance(
            updated, performance(TEST, names, answers, refer, model.target.leading)
        )
        outcome = outcome.model_copy(update={"test": domain_score(answers, {}, model.target)})
    if (updated.about, outcome) != (model.about, run.outcome):
        with claimed(run.folder):
            update_model(updated, run.folder)
            write_json(run.folder / RESULT, outcome.as_stored())
    return StoredRun(run.folder)


def _with_verdict_of(runs: list[StoredRun], model: Model, record: RunRecord) -> Model:
    """Their answers are judged at this model's operating point."""
    heldouts = [redecided(run, record.settings)[0] for run in runs]
    pairs = (pair for heldout in heldouts for pair in heldout.by_site().items())
    sites = map_reduce(pairs, lambda pair: pair[0], lambda pair: pair[1])
    first_seed = [
        h for h, run in zip(heldouts, runs, strict=True) if run.record.seed == runs[0].record.seed
    ]
    return with_new_sites(
        model, heldouts[0].classes.tolist(), sites, np.sum([h.leaked for h in first_seed], axis=0)
    )


def _scored(model: Model, test: Dataset) -> tuple[list[str], Answers, np.ndarray]:
    """A class that the model lacks follows its own, and its images count as mistakes."""
    names, rows, truth, found, _ = answered(model, test, np.arange(len(test)))
    units = units_of(groups_of(test)[rows], rows)
    return names, model.target.answers(truth, found.labels, units, found.probabilities), found.refer
