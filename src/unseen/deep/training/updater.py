"""One step's weight updates. The optimisers live here, never in a method."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from unseen.deep.core import Group, Network, Phase, Step, Terms
from unseen.deep.core.recipe import Recipe, total
from unseen.deep.training.loss_meter import Meter
from unseen.learners.settings import Settings


class Descent:
    """An optimiser on some parameters, with its schedule and its fp16 loss scale."""

    def __init__(
        self, groups: Sequence[Group], settings: Settings, scaled: bool, phase: Phase | None = None
    ) -> None:
        self._settings = settings
        self._max_norm = phase.max_gradient_norm if phase else None
        trained: list[dict[str, Any]] = [
            {"params": parameters, "lr_scale": group.lr_scale}
            for group in groups
            if (parameters := [p for p in group.parameters if p.requires_grad])
        ]
        self.parameters: list[nn.Parameter] = [p for group in trained for p in group["params"]]
        self.optimizer = _optimizer(trained, settings, phase)
        self.scaler = torch.amp.GradScaler(self.parameters[0].device.type, enabled=scaled)

    def backward(self, loss: Tensor, keep_graph: bool = False) -> None:
        for parameter in self.parameters:
            parameter.grad = None  # a method's own backward pass may have reached it
        self.scaler.scale(loss).backward(inputs=self.parameters, retain_graph=keep_graph)

    def descend(self, step: Step, lr_factor: float = 1.0) -> None:
        rate = self._settings.lr * _schedule(self._settings, step.index) * lr_factor
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["lr_scale"]
        step.team.average_gradients(self.parameters)
        if self._max_norm is not None:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self._max_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        for parameter in self.parameters:
            parameter.grad = None

    def state(self) -> dict[str, Any]:
        return {"moments": self.optimizer.state_dict()["state"], "scaler": self.scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": state["moments"]})
        for parameter, moments in self.optimizer.state.items():
            for name, moment in moments.items():
                if name != "step" and moment is not None:
                    moments[name] = _laid_out_like(parameter, moment)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])


class Updater:
    def __init__(self, network: Network, recipe: Recipe, settings: Settings, scaled: bool) -> None:
        self._recipe = recipe
        self._own_gradients = recipe.overriding("gradients")
        self._own_updates = recipe.overriding("main_updates")
        self._loss_scale = recipe.loss_scale()
        self.meter = Meter()
        groups = [Group(list(network.parameters()))]
        groups += [group for method in recipe for group in method.parameter_groups()]
        self._main = Descent(groups, settings, scaled)
        self._phases = [
            (phase, Descent([Group(phase.parameters, phase.lr_scale)], settings, scaled, phase))
            for method in recipe
            for phase in method.phases()
        ]

    def update(self, step: Step) -> None:
        if any(method.resets_optimizer(step) for method in self._recipe):
            self._main.optimizer.state.clear()
        self._run_phases(step, after_main=False)
        if not any(method.skips_main_update(step) for method in self._recipe):
            several = self._own_updates
            for update in several[0].main_updates(step) if several else [step]:
                self._main_update(step, update)
        self._run_phases(step, after_main=True)
        for method in self._recipe:
            method.after_step(step)

    def objective(self, step: Step) -> Tensor:
        terms = self._recipe.terms(step)
        loss = total(terms, self._loss_scale)
        self.meter.add(step.index, {**terms, "loss": loss})
        return loss

    def _main_update(self, step: Step, update: Step | Terms) -> None:
        if not isinstance(update, Step):
            self.meter.add(step.index, update)
            self._main.backward(total(update, self._loss_scale))
        elif self._own_gradients:
            self._own_gradients[0].gradients(update, self.objective)
            for parameter in self._main.parameters:
                if parameter.grad is not None:
                    parameter.grad = _laid_out_like(parameter, parameter.grad)
        else:
            self._main.backward(self.objective(update))
        self._main.descend(step, math.prod(method.lr_factor(step) for method in self._recipe))

    def _run_phases(self, step: Step, after_main: bool) -> None:
        for phase, descent in self._phases:
            if phase.after_main != after_main:
                continue
            if terms := phase.terms(step.on(step.batch) if after_main else step):
                self.meter.add(step.index, terms)
                descent.backward(total(terms), keep_graph=not after_main)
                descent.descend(step)

    def state(self) -> dict[str, Any]:
        return {"meter": self.meter.state(), "descents": [d.state() for d in self._descents()]}

    def restore(self, state: dict[str, Any]) -> None:
        self.meter.restore(state["meter"])
        for descent, saved in zip(self._descents(), state["descents"], strict=True):
            descent.restore(saved)

    def _descents(self) -> list[Descent]:
        return [self._main, *(descent for _, descent in self._phases)]


def _optimizer(
    groups: list[dict[str, Any]], settings: Settings, phase: Phase | None
) -> torch.optim.Optimizer:
    first, second = phase.betas if phase and phase.betas else settings.betas
    decay = settings.weight_decay
    if phase and phase.weight_decay is not None:
        decay = phase.weight_decay
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, first, weight_decay=decay, foreach=True)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, settings.lr, (first, second), weight_decay=decay, fused=True)


def _schedule(settings: Settings, step: int) -> float:
    if settings.schedule == "constant":
        return 1.0
    warm_up = min(1.0, (step + 1) / (0.03 * settings.steps))
    return warm_up * (1 + math.cos(math.pi * step / settings.steps)) / 2


def _laid_out_like(parameter: Tensor, values: Tensor) -> Tensor:
    """Fused optimisers walk memory in order, so everything must lie as its parameter does."""
    if values.stride() == parameter.stride():
        return values
    return torch.empty_like(parameter).copy_(values)
