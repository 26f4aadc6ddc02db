"""One run of gradient descent, from its plan to its finished folder."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.deep.assemble import frozen_stages
from unseen.deep.tensor_files import save_state
from unseen.deep.trained_network import TrainedNetwork
from unseen.deep.training.build import Training, build
from unseen.deep.training.fit import fit
from unseen.deep.training.outputs import every_accuracy, outputs_of
from unseen.deep.training.storage import FolderStorage, Storage
from unseen.deep.training.trainer import Trainer
from unseen.runs import stored
from unseen.runs.claim import begun
from unseen.runs.finish import Fitted, finished_model, validation_scores
from unseen.runs.metrics_log import require_tensorboard
from unseen.runs.plan import Plan
from unseen.runs.results import store_results
from unseen.support.errors import UserError
from unseen.support.progress import log


def train_network(data: Dataset, plan: Plan, folder: Path) -> None:
    """Train `plan` into `folder`, or go on doing so. In a team, the leader writes."""
    training = build(data, plan)  # first, so that a mistake in the settings leaves no folder behind
    _check_machine(training.trainer)
    team, storage = training.trainer.team, FolderStorage(training, folder)
    with ExitStack() as held:
        if team.by_leader(lambda: held.enter_context(begun(data, plan, folder))):
            for note in plan.notes:
                storage.warn(note)
            without = f" without {', '.join(plan.holdout)}"[:40] if plan.holdout else ""
            fit(training, plan.name + without, storage)
            team.by_leader(lambda: _store(training, plan, folder, storage))


def fitted_in_memory(data: Dataset, plan: Plan, description: str, *, warn: bool = False) -> Fitted:
    """Train `plan` in this process, and write nothing. With `warn`, log the methods' warnings."""
    training, storage = build(data, plan, alone=True), Storage()
    fit(training, description, storage)
    for note in storage.notes if warn else ():
        log.warning("%s", note)
    return fitted_network(training)


def fitted_network(training: Training) -> Fitted:
    """The trained network, as a linear head where it is one."""
    data, task, split = training.data, training.task, training.split
    network = trained_network(training)
    linear = network.as_linear()

    def outputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if linear is None:
            return outputs_of(training, rows)
        features = training.feed.plain(rows).cpu().numpy()
        return features, linear(features)  # as it will predict, which rounds otherwise

    validation = validation_scores(data, task, split, outputs)
    parts = (training.intensity, training.encoder, linear or network)
    return Fitted(data, split, task, *parts, outputs, validation)


def trained_network(training: Training) -> TrainedNetwork:
    task, backbone, recipe = training.task, training.backbone, training.trainer.recipe
    frozen = frozen_stages(task, backbone.encoder)
    trained = TrainedNetwork.of(task, recipe, frozen, training.network, backbone.architecture)
    return trained.to(training.feed.device)


def _check_machine(trainer: Trainer) -> None:
    if trainer.settings.tensorboard:
        require_tensorboard()
    if (size := trainer.team.size) > 1 and (rows := len(trainer.loader.batch(0))) < size:
        raise UserError(
            f"A step has {rows} images, too few for {size} processes. "
            "Raise --set batch_size, or start fewer processes."
        )


def _store(training: Training, plan: Plan, folder: Path, storage: FolderStorage) -> None:
    trainer, recipe = training.trainer, training.trainer.recipe
    if kept := {method.name: method.state_dict() for method in recipe if method.kept_for_analysis}:
        save_state(folder / stored.ANALYSIS_STATE, kept)
    fitted, step = fitted_network(training), trainer.selected_step
    if not isinstance(fitted.head, TrainedNetwork):  # the analyses need it layer by layer
        trained_network(training).save(folder)
    evaluation, _ = trainer.validate(step)
    scores_final = plan.settings.score_all_domains and recipe.overriding("final_weights")
    store_results(
        plan,
        fitted,
        finished_model(plan, fitted),
        folder,
        storage.notes,
        seconds=storage.seconds,
        selected_step=step,
        source_accuracy=evaluation.accuracy if evaluation else None,
        accuracies=every_accuracy(training, step) if scores_final else None,
    )
