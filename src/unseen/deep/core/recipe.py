"""Methods joined with `+`: their conflicts and their combined loss."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

from unseen.deep.core.batch import Batch
from unseen.deep.core.method import Method, Term, Terms
from unseen.deep.core.pixel_guard import expects_pixels, guarded_batch, guarded_views
from unseen.deep.core.setup import Setup
from unseen.deep.core.step import Step
from unseen.support.errors import UserError

T = TypeVar("T")
TASK_TERM = "task"

_EXCLUSIVE = {
    "replace the task loss": ("task_loss",),
    "produce the gradients": ("gradients",),
    "take the optimiser's steps": ("main_updates",),
    "change how the model predicts": ("adapt_network",),
    "supply the final weights": ("evaluated_weights", "final_weights"),
}


class Recipe(nn.Module):
    def __init__(self, methods: Iterable[Method]) -> None:
        super().__init__()
        # Sorted, so that "poem+swad" and "swad+poem" are the same run.
        self._methods = sorted(methods, key=lambda method: method.name)
        for method in self._methods:
            self.add_module(f"method:{method.name}", method)
        for role, hooks in _EXCLUSIVE.items():
            rivals = [method.name for method in self.overriding(*hooks)]
            if len(rivals) > 1:
                raise UserError(
                    f"{' and '.join(rivals)} cannot be combined: each wants to {role}. Keep one."
                )
        self._task_loss = self.overriding("task_loss")
        self._stage_editors = self.overriding("alter_stage")
        self._guarded: list[Method] = []

    def __iter__(self) -> Iterator[Method]:
        return iter(self._methods)

    def overriding(self, *hooks: str) -> list[Method]:
        """The methods that use any of these hooks."""
        return [
            method
            for method in self
            if any(getattr(type(method), hook) is not getattr(Method, hook) for hook in hooks)
        ]

    def build(self, setup: Setup) -> None:
        if setup.task.inputs != "pixels":
            self._guarded = list(filter(expects_pixels, self))
        for method in self:
            setup.network = method.adapt_network(setup.network, setup.task)
        for method in self:
            method.add_encoders(setup)
        for method in self:
            method.build(setup)

    def alter_batch(self, batch: Batch) -> Batch:
        for method in self.overriding("alter_batch"):
            guarded = method in self._guarded
            batch = guarded_batch(method, batch) if guarded else method.alter_batch(batch)
        return batch

    @property
    def alter_stage(self) -> Callable[[str, Tensor, Batch], Tensor] | None:
        return self._alter_stage if self._stage_editors else None

    def _alter_stage(self, stage: str, output: Tensor, batch: Batch) -> Tensor:
        for method in self._stage_editors:
            output = method.alter_stage(stage, output, batch)
        return output

    def terms(self, step: Step) -> dict[str, Tensor | Term]:
        """The task loss and every method's terms."""
        if self._task_loss:
            task = self._call(self._task_loss[0], self._task_loss[0].task_loss, step)
        else:
            task = step.losses(step.logits).mean()
        terms: dict[str, Tensor | Term] = {TASK_TERM: task}
        for method in self:
            for name, term in self._call(method, method.terms, step).items():
                terms[f"{method.name}.{name}" if name in terms else name] = term
        return terms

    def _call(self, method: Method, hook: Callable[[Step], T], step: Step) -> T:
        return guarded_views(method, hook, step) if method in self._guarded else hook(step)

    def loss_scale(self) -> float:
        return math.prod(method.loss_scale() for method in self)


def total(terms: Terms, scale: float = 1.0) -> Tensor:
    """The weighted sum of some terms."""
    weighted = [t.value * t.weight if isinstance(t, Term) else t for t in terms.values()]
    loss = weighted[0] if len(weighted) == 1 else torch.stack(weighted).sum()
    return loss if scale == 1 else loss * scale
