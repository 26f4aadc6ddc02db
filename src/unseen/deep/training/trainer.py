"""The training loop. It knows the hooks, and no method by name."""

import copy
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import torch

from unseen.deep.backbones.convolutions import make_plain
from unseen.deep.core import Batch, Evaluation, Network, Setup, Step, Weights
from unseen.deep.core.recipe import Recipe
from unseen.deep.core.step import autocast
from unseen.deep.core.team import Team
from unseen.deep.randomness import reseed, seeded
from unseen.deep.training.loader import SourceLoader
from unseen.deep.training.scoring import validate
from unseen.deep.training.updater import Updater
from unseen.deep.training.weights import adopt_average, restored_afterwards, snapshot
from unseen.runs.metrics_log import Record
from unseen.support.seeds import derive_seed


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    stopped: bool = False
    records: list[Record] = field(default_factory=list)
    step_seconds: float = 0.0
    """Spent on steps since the last record."""
    best: dict[str, Any] | None = None


class Trainer:
    def __init__(
        self,
        setup: Setup,
        recipe: Recipe,
        loader: SourceLoader,
        seed: int,
        team: Team,
        low_precision: torch.dtype | None,
    ) -> None:
        self.setup, self.recipe, self.loader, self.seed = setup, recipe, loader, seed
        self.team, self.low_precision = team, low_precision
        self.settings = setup.task.settings
        self.device = loader.feed.device
        self.updater = Updater(self.network, recipe, self.settings, low_precision == torch.float16)
        self.position = Position()
        self.monitor: Callable[[Record], None] = lambda record: None
        """Sees each record, and may add to it, while the evaluated weights are in place."""
        self.selected_step = 0

    @property
    def network(self) -> Network:
        return self.setup.network

    def steps(self) -> Generator[int]:
        """Take the remaining steps, yielding after each, when `state` can be saved."""
        at, last = self.position, self.settings.steps - 1
        every = self.settings.evaluation_interval
        remaining = range(at.step, at.step if at.stopped else last + 1)
        batches = self.loader.batches(self.seed, remaining)
        self._train_mode()
        with seeded(self.device, "fit"), closing(batches):
            for index in remaining:
                started = time.perf_counter()
                self.update(index, next(batches))
                evaluates = index % every == 0 or index == last
                if evaluates:
                    self.updater.meter.check()  # waits for the device, which is the steps' time
                at.step_seconds += time.perf_counter() - started
                if evaluates:
                    self._evaluate(index)
                at.step = index + 1
                yield index
                if at.stopped:
                    return

    def make_step(self, index: int, batch: Batch | None = None) -> Step:
        reseed(self.device, "step", self.seed, index)
        if batch is None:
            batch = self.loader.batch(self.seed, index)
        batch = self.recipe.alter_batch(batch)
        return Step(
            index, batch, self.setup, self.recipe.alter_stage, self.team, self.low_precision
        )

    def update(self, index: int, batch: Batch | None = None) -> None:
        self.updater.update(self.make_step(index, batch))

    def finish(self) -> None:
        """Put the weights to ship in the network: a method's, the best checkpoint's or the last."""
        final = self._first_of(method.final_weights() for method in self.recipe)
        evaluated = self._first_of(method.evaluated_weights() for method in self.recipe)
        best = self.position.best
        self.selected_step = self.position.step - 1
        if final is None and best is not None:
            self.network.load_state_dict(best["network"])
            for method in self.recipe:
                if method.name in best["methods"]:
                    method.load_state_dict(best["methods"][method.name])
            self.selected_step = best["step"]
        elif averaged := final or evaluated:
            self._adopt(averaged)
        self.low_precision = None  # from here on, it is scored as it will predict
        make_plain(self.network)
        self.network.eval()
        self.recipe.eval()

    def validate(self, index: int) -> tuple[Evaluation | None, dict[int, float]]:
        """Source validation scores of the weights now in the network."""
        augmented = self.settings.augment_validation
        seed = derive_seed("validation", self.seed, index) if augmented else None
        with autocast(self.device, self.low_precision):
            return validate(self.network, self.loader.feed, self.loader.validation, index, seed)

    def state(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "recipe": self.recipe.state_dict(),
            "updater": self.updater.state(),
            "position": vars(self.position),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.recipe.load_state_dict(state["recipe"])
        self.updater.restore(state["updater"])
        self.position = Position(**state["position"])

    def _evaluate(self, index: int) -> None:
        at = self.position
        steps_taken = index - (at.records[-1]["step"] if at.records else -1)
        record: Record = {"step": index, "step_seconds": at.step_seconds / steps_taken}
        record |= self.updater.meter.take_means()
        with ExitStack() as stack:
            if averaged := self._first_of(method.evaluated_weights() for method in self.recipe):
                stack.enter_context(restored_afterwards(self.network))
                self._adopt(averaged)
            # One process decides, so that all stop at the same step.
            evaluation = self.team.from_leader(self.validate(index)[0] if self.team.leads else None)
            if evaluation is not None:
                record |= {"source_loss": evaluation.loss, "source_accuracy": evaluation.accuracy}
                self._keep_if_best(evaluation)
            self.monitor(record)
        self._train_mode()
        at.records.append(record)
        at.step_seconds = 0.0
        if evaluation is not None:
            for method in self.recipe:
                method.after_evaluation(evaluation)
        at.stopped = any(method.stops_training() for method in self.recipe)

    def _keep_if_best(self, evaluation: Evaluation) -> None:
        if self.settings.selection != "best":
            return
        # The protocol gives a tie to the earliest checkpoint. Small validation sets tie
        # often, so elsewhere the loss decides.
        tie_break = 0.0 if self.settings.split == "domainbed" else -evaluation.loss
        score, best = [evaluation.accuracy, tie_break], self.position.best
        if best is None or score > best["score"]:
            kept = [method for method in self.recipe if method.kept_for_analysis]
            self.position.best = {
                "score": score,
                "step": evaluation.step,
                "network": snapshot(self.network),
                "methods": {method.name: copy.deepcopy(method.state_dict()) for method in kept},
            }

    def _adopt(self, averaged: Weights) -> None:
        seed = derive_seed("batchnorm", self.seed)
        alter, precision = self.recipe.alter_stage, self.low_precision
        steps = (
            Step(0, self.loader.batch(seed, index), self.setup, alter, low_precision=precision)
            for index in range(min(self.settings.bn_batches, self.settings.steps))
        )
        with seeded(self.device, seed):
            adopt_average(self.network, averaged, steps)

    def _train_mode(self) -> None:
        self.network.train()
        self.recipe.train()

    @staticmethod
    def _first_of(offers: Iterator[Weights | None]) -> Weights | None:
        return next((weights for weights in offers if weights is not None), None)
