"""One run, from its plan to its finished folder."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from unseen.data.dataset import Dataset
from unseen.deep.tensor_files import save_state
from unseen.deep.training.build import Built, build
from unseen.deep.training.calibrate import calibrate, validation_outputs, validation_record
from unseen.deep.training.fit import fit, refit
from unseen.deep.training.folder_keeper import FolderKeeper
from unseen.deep.training.heldout import add_every_accuracy, score_heldout
from unseen.deep.training.leaks import find_copies
from unseen.deep.training.source_statistics import source_statistics
from unseen.model.card import write_card
from unseen.model.model import save_model
from unseen.model.trained_on import save_trained_on
from unseen.runs import stored
from unseen.runs.claim import claimed, require_same_run
from unseen.runs.metrics_log import Record, require_tensorboard
from unseen.runs.plan import Plan
from unseen.runs.record import DomainScore, Outcome
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError
from unseen.support.faults import explained
from unseen.support.files import write_json


def run(data: Dataset, plan: Plan, folder: Path) -> StoredRun:
    """Train `plan` into `folder`, unless that has been done. In a team, the leader writes."""
    require_same_run(plan.record(data), folder)
    if not StoredRun(folder).finished:
        with explained():
            _complete(data, plan, folder)
    tidy(folder)
    return StoredRun(folder)


def tidy(folder: Path) -> None:
    """Drop the checkpoint of a finished run."""
    if StoredRun(folder).finished:
        with suppress(OSError):
            (folder / stored.CHECKPOINT).unlink()


def _complete(data: Dataset, plan: Plan, folder: Path) -> None:
    if (folder / stored.CONFIG).exists() and StoredRun(folder).record.settings.pooling is None:
        plan = replace(plan, settings=replace(plan.settings, pooling=None))  # as 0.1.0 began it
    built = build(data, plan)  # first, so that a mistake in the settings leaves no folder behind
    _check_machine(built)
    keeper, record = FolderKeeper(built, folder), plan.record(data)
    with ExitStack() as held:

        def begin() -> bool:
            held.enter_context(claimed(folder))
            require_same_run(record, folder)
            if StoredRun(folder).finished:  # by another command, while this one was building
                return False
            if not (folder / stored.CONFIG).exists():
                keeper.checkpoints.discard()  # nothing says which run it is from
            write_json(folder / stored.CONFIG, record.model_dump())
            for note in plan.notes:
                keeper.warn(note)
            return True

        if built.team.by_leader(begin):
            without = f" without {', '.join(plan.holdout)}"[:40] if plan.holdout else ""
            fit(built, plan.name + without, keeper)
            built.team.by_leader(lambda: _store(built, plan, folder, keeper))


def _check_machine(built: Built) -> None:
    if built.task.settings.tensorboard:
        require_tensorboard()
    if built.team.size > 1 and (rows := len(built.examples.batch(0))) < built.team.size:
        raise UserError(
            f"A step has {rows} images, too few for {built.team.size} processes. "
            "Raise --set batch_size, or start fewer processes."
        )


def _store(built: Built, plan: Plan, folder: Path, keeper: FolderKeeper) -> None:
    if kept := {m.name: m.state_dict() for m in built.recipe if m.kept_for_analysis}:
        save_state(folder / stored.ANALYSIS_STATE, kept)
    split, outputs = built.split, validation_outputs(built)
    calibration = calibrate(built, outputs)
    calibration.save(folder)
    save_trained_on(folder, built.data.digests[[*split.train, *split.validation]])
    copies_held_out, copies_validating = find_copies(built)
    evaluation, _ = built.validate(built.selected_step)
    refit(built)
    save_model(folder, built.task, built.recipe, built.backbone, built.network)
    source_statistics(built).save(folder)
    scores: dict[str, DomainScore] = {}
    if plan.holdout:
        heldout, scores, notes = score_heldout(built, calibration, copies_held_out)
        heldout.save(folder / stored.HELDOUT)
        for note in notes:
            keeper.warn(note)
    final: Record = {"step": built.selected_step}
    if plan.settings.score_all_domains and built.recipe.overriding("final_weights"):
        add_every_accuracy(built, final)
    outcome = Outcome(
        seconds=keeper.seconds,
        selected_step=built.selected_step,
        source_accuracy=evaluation.accuracy if evaluation else None,
        classes=list(built.task.classes),
        domains=scores,
        notes=keeper.notes,
        accuracies=final.get("accuracies"),
        choice=plan.choice,
        validation=validation_record(built, outputs, calibration, copies_validating),
    )
    write_card(folder, outcome, calibration, built.network.uses_other_images)
    write_json(folder / stored.RESULT, outcome.as_stored())
