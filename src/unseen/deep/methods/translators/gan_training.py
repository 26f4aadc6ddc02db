"""Training a StarGAN once for each split: cached, shared between workers, and resumable."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unseen.deep.checkpoints import Checkpointer
from unseen.deep.core import Sources
from unseen.deep.methods.translators.gan_game import Draw, Examples, Game, GanShape
from unseen.deep.methods.translators.sample import Cells
from unseen.deep.methods.translators.translator import Translator
from unseen.deep.randomness import reseed, seeded
from unseen.deep.tensor_files import load_state, save_state
from unseen.support.array_files import DamagedFile
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UnseenError
from unseen.support.files import fingerprint
from unseen.support.progress import log
from unseen.support.seeds import derive_seed

REVISION = 2
"""Part of the cache key. Raise it when a change makes a recipe learn other weights."""

_VALUES_PER_BLOCK = 1 << 22
_LONGEST_BLOCK = 100
_LOSS_RECORDS = 20


@dataclass(frozen=True)
class GanPlan:
    """All that decides a generator's weights, beside the training rows."""

    game: type[Game]
    shape: GanShape
    steps: int
    batch_size: int
    single_class: bool
    seed: int
    augmentation: tuple[Any, ...]
    """The run's augmentation settings, if the game uses them."""

    def entry(self, sources: Sources) -> Path:
        described = {**asdict(self), "game": self.game.__name__}
        name = fingerprint(REVISION, sources.key, described)
        return cache_folder("translators") / f"{name}.safetensors"


class StarGan(Translator):
    """A frozen generator, between the classifier's range of 0-1 and its own of [-1, 1]."""

    def __init__(self, plan: GanPlan, checkpoint_seconds: float) -> None:
        super().__init__()
        self.plan = plan
        self.checkpoint_seconds = checkpoint_seconds
        self.generator = plan.game.new_generator(plan.shape).requires_grad_(False)

    def fit(self, sources: Sources) -> dict[str, Any]:
        trained = _cached_or_trained(self.plan, sources, self.checkpoint_seconds)
        self.generator.load_state_dict(trained["generator"])
        return {"losses": trained["losses"]}

    def forward(self, inputs: Tensor, source: Tensor, destination: Tensor) -> Tensor:
        return (self.generator(inputs * 2 - 1, source, destination) + 1) / 2


def _cached_or_trained(
    plan: GanPlan, sources: Sources, checkpoint_seconds: float
) -> dict[str, Any]:
    entry = plan.entry(sources)
    with entry_lock(entry):
        if entry.exists():
            try:
                return load_state(entry)
            except DamagedFile:
                log.warning("The cached generator %s is damaged, so it is trained again.", entry)
        checkpointer = Checkpointer(entry.with_suffix(".checkpoint"), checkpoint_seconds)
        with checkpointer, seeded(sources.device, "stargan", plan.seed):
            trained = _train(plan, sources, checkpointer)
            save_state(entry, trained)
            checkpointer.discard()
    return trained


def _train(plan: GanPlan, sources: Sources, checkpointer: Checkpointer) -> dict[str, Any]:
    game = plan.game(plan.shape, plan.steps, sources.device)
    done = 0
    records: list[dict[str, float]] = []
    latest: dict[str, Tensor] = {}

    def state() -> dict[str, Any]:
        return {"done": done, "game": game.state_dict(), "records": records, "latest": latest}

    if saved := checkpointer.load():
        game.load_state_dict(saved["game"])
        done, records, latest = saved["done"], saved["records"], saved["latest"]
    else:
        game.start_from(sources)
    bar = sources.progress("Training the StarGAN", plan.steps, done)
    with bar as advance, torch.enable_grad():
        for examples in _examples(plan, sources, done):
            reseed(sources.device, "stargan", plan.seed, done)
            latest |= {name: loss.detach() for name, loss in game.play(done, examples).items()}
            done += 1
            if done % max(1, plan.steps // _LOSS_RECORDS) == 0 or done == plan.steps:
                records.append(_record(done, latest))
            advance(1)
            checkpointer.tick(state)
    return {"generator": dict(game.result.state_dict()), "losses": records}


def _record(step: int, losses: dict[str, Tensor]) -> dict[str, float]:
    values = {name: loss.item() for name, loss in losses.items()}
    for name, value in values.items():
        if not np.isfinite(value):
            raise UnseenError(
                f"The StarGAN's {name} loss is {value} at step {step}. "
                "Try another dir-gan.seed, or a larger dir-gan.batch_size."
            )
    return {"step": step, **values}


def _examples(plan: GanPlan, sources: Sources, start: int) -> Iterator[Examples]:
    """Each iteration's examples. They travel in blocks, as every copy to a GPU waits for it."""
    cells = Cells(sources.labels, sources.domains)
    batch_values = plan.batch_size * plan.shape.channels * plan.shape.side**2
    length = min(max(_VALUES_PER_BLOCK // batch_values, 1), _LONGEST_BLOCK)
    # Blocks start at fixed steps, so that a resumed run augments them as the first one did.
    for first in range(start - start % length, plan.steps, length):
        draws = [_draw(plan, cells, i) for i in range(first, min(first + length, plan.steps))]
        rows = np.concatenate([draw.rows for draw in draws])
        if plan.augmentation:
            images = sources.augmented(rows, derive_seed("stargan images", plan.seed, first))
        else:
            images = sources.inputs(rows)
        destinations = np.concatenate([draw.destinations for draw in draws])
        codes = np.stack([cells.labels[rows], cells.domains[rows], destinations])
        columns = [images.contiguous() * 2 - 1, *torch.from_numpy(codes).to(sources.device)]
        sizes = [len(draw.rows) for draw in draws]
        batches = list(map(Examples, *(column.split(sizes) for column in columns)))
        yield from batches[max(start - first, 0) :]


def _draw(plan: GanPlan, cells: Cells, index: int) -> Draw:
    random = np.random.default_rng(derive_seed("stargan rows", plan.seed, index))
    if not plan.single_class:
        return plan.game.draw(cells, index, plan.batch_size, random)
    label = random.choice(np.flatnonzero(cells.counts.any(0)))
    members = np.flatnonzero(cells.labels == label)
    rows = random.choice(members, plan.batch_size, replace=len(members) < plan.batch_size)
    return Draw(rows, random.permutation(cells.domains[rows]))
