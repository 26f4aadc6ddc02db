from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import torch
from torch import Tensor

from unseen.deep.core import Choice, Family, LogUniform, Method, Need, Step, option, register

_ADAM_EPSILON = 1e-8

Episode = tuple[list[int], list[int]]
"""The meta-train domains and the meta-test domains."""


@register
class Mldg(Method):
    """Prefers steps on some source domains that also help the others."""

    name = "mldg"
    any_target = True
    family = Family.GRADIENTS
    paper = "Li et al., Learning to Generalize: Meta-Learning for Domain Generalization, AAAI 2018"
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})
    preset_options = {"domainbed": {"meta_test": 2, "episodes": "pairs"}}
    domainbed_name = "MLDG"
    domainbed_names = {"mldg_beta": "beta", "n_meta_test": "meta_test"}

    @dataclass(frozen=True)
    class Options:
        beta: float = option(1.0, "Weight of the meta-test loss", LogUniform(0.1, 10))
        meta_test: int = option(
            1, "Meta-test domains; one is always left to train on", Choice(1, 2), least=1
        )
        episodes: Literal["joint", "pairs"] = option(
            "joint", "One inner step on all meta-train domains, or one on each"
        )
        inner_lr_scale: float = option(1.0, "Inner step's size, as a multiple of the run's lr")

    def gradients(self, step: Step, objective: Callable[[Step], Tensor]) -> None:
        batch, options = step.batch, self.options
        if len(batch.present) < 2:
            objective(step).backward()
            return
        parameters = step.network.trained_weights()
        share = 1 / len(batch.present) if options.episodes == "pairs" else 1.0
        for meta_train, meta_test in self.episodes(batch.present):
            with _gradients_set_aside(parameters):
                (share * objective(step.on(batch.only(meta_train)))).backward()
                with self._inner_step(step, parameters, share):
                    (share * options.beta * objective(step.on(batch.only(meta_test)))).backward()

    def episodes(self, domains: Sequence[int]) -> list[Episode]:
        shuffled = [domains[position] for position in torch.randperm(len(domains)).tolist()]
        cut = max(len(domains) - self.options.meta_test, 1)
        meta_train, meta_test = shuffled[:cut], shuffled[cut:]
        if self.options.episodes == "joint":
            return [(meta_train, meta_test)]
        return [([train], [test]) for train, test in zip(meta_train, cycle(meta_test))]

    @contextmanager
    def _inner_step(self, step: Step, parameters: Sequence[Tensor], share: float) -> Iterator[None]:
        """Take the step that a fresh optimiser of the run's kind would, then undo it exactly."""
        settings = step.setup.task.settings
        moved = [(p, p.detach().clone(), p.grad / share) for p in parameters if p.grad is not None]
        with torch.no_grad():
            for parameter, _, direction in moved:
                if settings.optimizer != "sgd":
                    direction /= direction.abs() + _ADAM_EPSILON
                parameter.sub_(direction, alpha=settings.lr * self.options.inner_lr_scale)
        try:
            yield
        finally:
            with torch.no_grad():
                for parameter, original, _ in moved:
                    parameter.copy_(original)


@contextmanager
def _gradients_set_aside(parameters: Sequence[Tensor]) -> Iterator[None]:
    """Start the block with no gradients, and add the earlier ones back after it."""
    earlier = [(p, p.grad) for p in parameters if p.grad is not None]
    for parameter, _ in earlier:
        parameter.grad = None
    yield
    for parameter, gradient in earlier:
        parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
