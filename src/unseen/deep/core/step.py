"""One training step, as methods see it: a batch and one forward pass that they all share."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from unseen.deep.backbones.encoder import Encoded, Encoder, StageEdit
from unseen.deep.core.batch import Batch
from unseen.deep.core.network import Network
from unseen.deep.core.setup import CLASS_ENCODER, Setup
from unseen.deep.core.team import Team
from unseen.deep.losses.tasks import task_losses


def autocast(device: torch.device, dtype: torch.dtype | None) -> AbstractContextManager[object]:
    return nullcontext() if dtype is None else torch.autocast(device.type, dtype)


@dataclass
class Step:
    """Forward passes run on first use, so a method that replaces one does not pay for it."""

    index: int
    batch: Batch
    setup: Setup
    alter_stage: Callable[[str, Tensor, Batch], Tensor] | None = None
    team: Team = field(default_factory=Team)
    low_precision: torch.dtype | None = None
    further_views: int = field(default=0, init=False)
    """How often `encode` has been called."""
    _passes: dict[str, Encoded] = field(default_factory=dict, init=False, repr=False)
    _whole: dict[str, Tensor] = field(default_factory=dict, init=False, repr=False)

    @property
    def progress(self) -> float:
        """The fraction of the run that is done, for schedules that scale with its length."""
        return self.index / self.setup.task.settings.steps

    @property
    def network(self) -> Network:
        return self.setup.network

    @property
    def edit(self) -> StageEdit | None:
        """The methods' changes to the class encoder's stages, for this step's own batch."""
        alter = self.alter_stage
        return None if alter is None else lambda stage, output: alter(stage, output, self.batch)

    @property
    def features(self) -> Tensor:
        """The class encoder's features for the batch, in float32."""
        return self.encoded().features

    @property
    def features_before_dropout(self) -> Tensor:
        self.encoded()
        return self._whole[CLASS_ENCODER]

    @cached_property
    def logits(self) -> Tensor:
        return self.network.training_logits(self.encoded(), self.batch)

    @cached_property
    def risks(self) -> Tensor:
        """The mean of `losses` for each domain present."""
        return self.batch.domain_means(self.losses(self.logits))

    def losses(self, logits: Tensor) -> Tensor:
        """The target's loss for each of the batch's images. For classes it is cross-entropy."""
        return task_losses(self.setup.task.target, logits, self.batch.labels)

    @cached_property
    def by_domain(self) -> list["Step"]:
        """A step for each domain present, with its own forward pass."""
        return [self.on(self.batch.only([domain])) for domain in self.batch.present]

    def domain_gradients(
        self, loss: Callable[["Step"], Tensor], *, differentiable: bool = False
    ) -> list[Tensor]:
        """For each of the network's trained weights, the gradients of `loss` on `by_domain`.

        They are stacked, a row for each domain. Unless they are `differentiable`, this is a
        backward pass: weights outside the network get their mean gradient in `grad`.
        """
        weights, count = self.network.trained_weights(), len(self.by_domain)
        rows: list[Sequence[Tensor]] = []
        for part in self.by_domain:
            if differentiable:
                found = torch.autograd.grad(
                    loss(part), weights, create_graph=True, materialize_grads=True
                )
                rows.append(found)
                continue
            for weight in weights:
                weight.grad = torch.zeros_like(weight)
            (loss(part) / count).backward()
            rows.append([cast(Tensor, weight.grad) * count for weight in weights])
        return [torch.stack(gradients) for gradients in zip(*rows, strict=True)]

    def encoded(self, name: str = CLASS_ENCODER) -> Encoded:
        """A named encoder's one pass over the batch.

        Its maps may be in low precision, and hold only this process's `team.share` of rows.
        """
        if name not in self._passes:
            encoded = self._first_pass(name)
            self._whole[name] = encoded.features
            # Dropout follows the gather, so that every process draws the same mask.
            dropped = self.setup.encoders[name].dropout(encoded.features)
            self._passes[name] = Encoded(dropped, encoded.maps)
        return self._passes[name]

    def encode(self, inputs: Tensor, *, dropout: bool = True) -> Tensor:
        """The class encoder's features for a further view of the batch."""
        self.further_views += 1
        presented = self.team.share(self.network.present(inputs, self.batch))
        features = self._run(self.network.encoder, presented, len(inputs), self.edit).features
        return self.network.encoder.dropout(features) if dropout else features

    def on(self, batch: Batch) -> "Step":
        """The same step with other examples or changed weights: nothing computed is reused."""
        return replace(self, batch=batch)

    def autocast(self) -> AbstractContextManager[object]:
        """The run's mixed precision, for a method's own large networks. Keep losses outside."""
        return autocast(self.batch.inputs.device, self.low_precision)

    def _first_pass(self, name: str) -> Encoded:
        batch = self.batch
        if name == CLASS_ENCODER:
            presented = self.team.share(self.network.present(batch.inputs, batch))
            return self._run(self.network.encoder, presented, len(batch), self.edit)
        branch = self.setup.branches[name]
        start = self.encoded().maps[branch.trunk] if branch.trunk else self.team.share(batch.inputs)
        return self._run(branch.encoder, start, len(batch), None)

    def _run(self, encoder: Encoder, share: Tensor, rows: int, edit: StageEdit | None) -> Encoded:
        with self.autocast():
            encoded = encoder.trace(share, edit)
        features = encoded.features.float() if self.low_precision else encoded.features
        return Encoded(self.team.gather(features, rows), encoded.maps)
