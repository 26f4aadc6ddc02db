"""One run of gradient descent, from its plan to its finished folder."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.deep.assemble import frozen_stages
from unseen.deep.tensor_files import save_state
from unseen.deep.trained_network import TrainedNetwork
from unseen.deep.training.build import Built, build
from unseen.deep.training.fit import fit
from unseen.deep.training.folder_keeper import FolderKeeper
from unseen.deep.training.outputs import every_accuracy, outputs_of
from unseen.runs import stored
from unseen.runs.claim import begun
from unseen.runs.evidence import Scores
from unseen.runs.finish import Fitted, finished_model
from unseen.runs.labelled import known
from unseen.runs.metrics_log import require_tensorboard
from unseen.runs.plan import Plan
from unseen.runs.results import store_results
from unseen.support.errors import UserError

_MOST_VALIDATED = 10_000


def train_network(data: Dataset, plan: Plan, folder: Path) -> None:
    """Train `plan` into `folder`, or go on doing so. In a team, the leader writes."""
    built = build(data, plan)  # first, so that a mistake in the settings leaves no folder behind
    _check_machine(built)
    keeper = FolderKeeper(built, folder)
    with ExitStack() as held:
        if built.team.by_leader(lambda: held.enter_context(begun(data, plan, folder))):
            for note in plan.notes:
                keeper.warn(note)
            without = f" without {', '.join(plan.holdout)}"[:40] if plan.holdout else ""
            fit(built, plan.name + without, keeper)
            built.team.by_leader(lambda: _store(built, plan, folder, keeper))


def fitted_network(built: Built) -> Fitted:
    """The trained network, as a linear head where it is one."""
    data, task, network = built.data, built.task, trained_network(built)
    outputs, head = partial(outputs_of, built), network.as_linear()
    if head:  # scored as it will predict, which rounds otherwise

        def outputs(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[misc]
            features = built.examples.feed.plain(rows).cpu().numpy()
            return features, head(features)

    rows = known(data, task, built.split.validation).rows
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_VALIDATED])
    validation = Scores.of(data, task.classes, rows, outputs(rows)[1]) if len(rows) else None
    return Fitted(
        data, built.split, task, built.intensity, built.encoder, head or network, outputs, validation
    )


def trained_network(built: Built) -> TrainedNetwork:
    task, backbone = built.task, built.backbone
    frozen = frozen_stages(task, backbone.encoder) if backbone else frozen_stages(task, None)
    architecture = backbone.architecture if backbone else {"width": built.setup.input_shape[0]}
    trained = TrainedNetwork.of(task, built.recipe, frozen, built.network, architecture)
    return trained.to(built.examples.feed.device)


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
    fitted, step = fitted_network(built), built.trainer.selected_step
    if not isinstance(fitted.head, TrainedNetwork):  # the analyses need it layer by layer
        trained_network(built).save(folder)
    evaluation, _ = built.trainer.validate(step)
    scores_final = plan.settings.score_all_domains and built.recipe.overriding("final_weights")
    store_results(
        plan,
        fitted,
        finished_model(plan, fitted),
        folder,
        keeper.notes,
        seconds=keeper.seconds,
        selected_step=step,
        source_accuracy=evaluation.accuracy if evaluation else None,
        accuracies=every_accuracy(built, step) if scores_final else None,
    )
