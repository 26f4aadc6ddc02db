"""Evidence that reaches a finished model: a comparison's verdict, and a test set's scores."""

from pathlib import Path

from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.learners.settings import DECISION_SETTINGS, leaves_view_open
from unseen.model.folder import open_model, update_model
from unseen.model.model import Model
from unseen.runs.heldout import Heldout
from unseen.runs.operating import redecided
from unseen.runs.plan import Plan
from unseen.runs.record import RunRecord
from unseen.runs.results import with_heldouts
from unseen.runs.stored import RESULT, StoredRun, find_runs
from unseen.runs.test_scores import with_test_scores
from unseen.support.errors import UserError, listing
from unseen.support.files import write_json
from unseen.support.outputs import claimed

_OF_ONE_RUN = frozenset({"holdout", "seed", "refit", "intended_use", *DECISION_SETTINGS})


def runs_like(data: Dataset, record: RunRecord, comparison: Path) -> list[StoredRun]:
    """The comparison's runs that trained as `record` does, each without some sites."""
    runs = [run for run in find_runs([comparison]) if run.finished and not run.damaged_file]
    runs = [run for run in runs if run.record.holdout and run.record.name == record.name]
    if not runs:
        raise UserError(f"{comparison} has no finished run of {record.name}. Check --comparison.")
    if runs[0].record.data.fingerprint != record.data.fingerprint:
        raise UserError(f"{comparison} was made on other images or labels. Check --comparison.")
    is_open = all(leaves_view_open(each.overrides) for each in (record, runs[0].record))
    free = _OF_ONE_RUN | ({"view"} if is_open else set())
    free |= {"intensity"} if data.deep is None else set()  # it acts on no image of 8 bits
    differences = {run: run.record.changes_in(record, free) for run in runs}
    if all(differences.values()):
        fewest = min(differences.values(), key=len)
        raise UserError(
            f"{comparison} tested {record.name} with other settings "
            f"({listing(fewest)}), so its verdict is not this model's."
        )
    return [run for run in runs if not differences[run]]


def add_evidence(run: StoredRun, data: Dataset, compared: list[StoredRun]) -> None:
    if run.is_old or not (data.test or compared):
        return
    model, outcome = open_model(run.folder, run.record.settings.device), run.outcome
    updated = _with_verdict_of(compared, model, run.record) if compared else model
    if data.test:
        split = run.split() or Plan.of(run.record).split(data)
        updated, score = with_test_scores(updated, data, split.sources)
        outcome = outcome.model_copy(update={"test": score})
    if (updated.about, outcome) != (model.about, run.outcome):
        with claimed(run.folder):
            update_model(updated, run.folder)
            write_json(run.folder / RESULT, outcome.as_stored())


def _with_verdict_of(runs: list[StoredRun], model: Model, record: RunRecord) -> Model:
    """Their answers are judged at this model's operating point."""
    by_seed = map_reduce(runs, lambda run: run.record.seed, lambda run: _answers_of(run, record))
    return with_heldouts(model, list(by_seed.values()))


def _answers_of(run: StoredRun, record: RunRecord) -> Heldout:
    """Only another operating point needs the run's model, which may have been deleted."""
    then, now = vars(run.record.settings), vars(record.settings)
    is_same = not run.is_old and all(then[name] == now[name] for name in DECISION_SETTINGS)
    return (is_same and run.heldout()) or redecided(run, record.settings)[0]
