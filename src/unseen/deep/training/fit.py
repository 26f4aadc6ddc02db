"""Taking a trainer through its steps. It needs no folder, so runs and trials share it."""

from contextlib import closing

from torch import Tensor
from torch.utils._pytree import tree_map_only

from unseen.deep.training.build import Training
from unseen.deep.training.sources import prepare
from unseen.deep.training.storage import Storage
from unseen.support.progress import progress


def fit(training: Training, title: str, storage: Storage | None = None) -> None:
    """Learn from the sources, and leave the weights to ship in `training.network`."""
    trainer, team, storage = training.trainer, training.trainer.team, storage or Storage()

    def start() -> None:
        if not storage.restore():
            prepare(training, storage)

    team.by_leader(start)
    if team.size > 1:
        state = team.by_leader(lambda: tree_map_only(Tensor, Tensor.cpu, trainer.state()))
        if not team.leads:
            trainer.restore(state)
    with (
        storage.recording() as trainer.monitor,
        storage.checkpointing() as after_step,
        progress(title, trainer.settings.steps, trainer.position.step) as advance,
        closing(trainer.steps()) as steps,
    ):
        for _ in steps:
            advance(1)
            after_step()
    trainer.finish()
