from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from unseen.deep.core import (
    Evaluation,
    Family,
    Method,
    Setup,
    Step,
    Task,
    Weights,
    option,
    register,
)
from unseen.deep.methods.parts.averaging import RunningMean, trainable_weights
from unseen.deep.methods.parts.loss_valley import Valley, find_valley
from unseen.support.errors import Unsuitable


@register
class Swad(Method):
    """Average the weights of every step while the validation loss stays in its valley."""

    name = "swad"
    any_target = True
    family = Family.BASELINE
    paper = "Cha et al., SWAD: Domain Generalization by Seeking Flat Minima, NeurIPS 2021"

    @dataclass(frozen=True)
    class Options:
        converge: int = option(3, "N_s: evaluations that a minimum must last", least=1)
        tolerance: int = option(6, "N_e: high losses in a row that end training", least=1)
        ratio: float = option(1.3, "r: a loss is high above this times the valley's", least=1)
        repeats: bool = option(False, "Count early segments repeatedly, as the authors' code does")

    options: Options

    def check(self, task: Task) -> None:
        if task.settings.split == "all":
            raise Unsuitable(
                "swad follows the validation loss, and split=all leaves nothing to validate on. "
                "Set split=stratified, or use sma."
            )

    def build(self, setup: Setup) -> None:
        self.live = trainable_weights(setup.network)
        self.segment = RunningMean()
        # What follows is touched only at evaluations, so it stays off the accelerator.
        self.average = RunningMean()
        self.losses: list[float] = []
        self.recent: dict[int, Weights] = {}

    @property
    def valley(self) -> Valley:
        chosen = self.options
        return find_valley(
            self.losses, chosen.converge, chosen.tolerance, chosen.ratio, repeats=chosen.repeats
        )

    def after_step(self, step: Step) -> None:
        self.segment.add(self.live)

    def after_evaluation(self, evaluation: Evaluation) -> None:
        if self.stops_training():
            return
        if not self.segment.count:
            self.segment.add(self.live)
        now = len(self.losses)
        self.losses.append(evaluation.loss)
        self.recent[now] = {name: value.cpu() for name, value in self.segment.take().items()}
        for index in self.valley.settled[self.average.count :]:
            self.average.add(self.recent[index])
        self.recent.pop(now - max(self.options.converge, self.options.tolerance) - 1, None)

    def stops_training(self) -> bool:
        return self.valley.stop is not None

    def final_weights(self) -> Weights | None:
        if not self.losses:
            return None
        average = deepcopy(self.average)
        for index in self.valley.closing:
            average.add(self.recent[index])
        return average.take()

    def get_extra_state(self) -> dict[str, Any]:
        return {"losses": self.losses, "recent": self.recent}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.losses, self.recent = list(state["losses"]), dict(state["recent"])
