"""Loading the source domains' images as batches."""

from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor

from unseen.data.dataset import Dataset
from unseen.data.splits import Split
from unseen.deep.core import Batch, Task
from unseen.deep.core.team import Team
from unseen.deep.training.feed import Feed, upload
from unseen.deep.training.sampler import Sampler
from unseen.runs.labelled import Labelled
from unseen.support.seeds import derive_seed
from unseen.support.threads import read_ahead

_BATCHES_AHEAD = 4


class SourceLoader:
    """All the data that the trainer is given. No held-out row is among it."""

    def __init__(self, data: Dataset, task: Task, split: Split, feed: Feed, team: Team) -> None:
        self.train = Labelled(data, task, split.train)
        self.validation = Labelled(data, task, split.validation)
        self.feed = feed
        self._team = team
        self._share = slice(team.rank, None, team.size)
        self._source_count = len(task.domains)
        self._sampler = Sampler(self.train.labels, self.train.domains, task.settings)
        self._annotations = np.stack(
            [self.train.labels, self.train.domains, *self.train.factors.values()]
        ).astype(np.int64)
        self._copies: tuple[np.ndarray, Tensor] | None = None
        self._copies_share = task.settings.copies_share

    def mix_in(self, originals: np.ndarray, inputs: Tensor) -> None:
        """Let these copies stand in for training images of the same domain and class."""
        order = np.argsort(self._cells(originals), kind="stable")
        self._copies = originals[order], inputs[order]

    def batch(self, seed: int, step: int = 0) -> Batch:
        """A whole batch, made by this process alone."""
        picked = self._sampler.draw(seed, step)
        inputs = self.feed.augmented(self.train.rows[picked], derive_seed("augment", seed, step))
        return self._labelled(inputs, picked, seed, step)

    def batches(self, seed: int, steps: range) -> Generator[Batch]:
        """The same batches, with the loading shared out in the team and done ahead."""
        for step, (picked, read) in zip(steps, self._read_ahead(seed, steps), strict=True):
            rows, draw = self.train.rows[picked], derive_seed("augment", seed, step)
            share = self.feed.augmented(rows, draw, self._share, read)
            yield self._labelled(self._team.gather(share, len(rows)), picked, seed, step)

    def _read_ahead(self, seed: int, steps: range) -> Generator[tuple[np.ndarray, Tensor]]:
        def read(step: int) -> tuple[np.ndarray, Tensor]:
            picked = self._sampler.draw(seed, step)
            return picked, self.feed.read(self.train.rows[picked][self._share])

        return read_ahead(read, steps, _BATCHES_AHEAD if self.feed.streams else 1, _BATCHES_AHEAD)

    def _cells(self, positions: np.ndarray) -> np.ndarray:
        return self.train.labels[positions] * self._source_count + self.train.domains[positions]

    def _labelled(self, inputs: Tensor, picked: np.ndarray, seed: int, step: int) -> Batch:
        if self._copies is not None:
            originals, copies = self._copies
            random = np.random.default_rng(derive_seed("copies", seed, step))
            cells, wanted = self._cells(originals), self._cells(picked)
            first, end = cells.searchsorted(wanted), cells.searchsorted(wanted, "right")
            swapped = (end > first) & (random.random(len(picked)) < self._copies_share)
            drawn = random.integers(first[swapped], end[swapped])
            inputs[torch.from_numpy(swapped)], picked[swapped] = copies[drawn], originals[drawn]
        labels, domains, *factors = upload(self._annotations.take(picked, 1), self.feed.device)
        if self.train.values is not None:
            labels = upload(self.train.values[picked].astype(np.float32), self.feed.device)
        sizes = np.bincount(self.train.domains[picked], minlength=self._source_count)
        named = dict(zip(self.train.factors, factors, strict=True))
        return Batch(inputs, labels, domains, tuple(sizes.tolist()), named)
