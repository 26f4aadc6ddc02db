from copy import deepcopy
from dataclasses import dataclass

from unseen.deep.core import Family, Method, Setup, Step, Task, Weights, option, register
from unseen.deep.methods.parts.averaging import RunningMean, trainable_weights
from unseen.support.errors import Unsuitable

PAPER_START = 100


@register
class Sma(Method):
    """Validate, select and predict with the running mean of the weights."""

    name = "sma"
    any_target = True
    family = Family.BASELINE
    paper = (
        "Arpit, Wang, Zhou and Xiong, Ensemble of Averages: Improving Model Selection and "
        "Boosting Performance in Domain Generalization, NeurIPS 2022"
    )

    @dataclass(frozen=True)
    class Options:
        start: int | None = option(None, "First step averaged; by default it suits the run")

    options: Options

    def check(self, task: Task) -> None:
        start, settings = self.options.start, task.settings
        if start is not None and settings.epochs is None and start >= settings.steps:
            raise Unsuitable(
                f"sma would start averaging at step {start}, and the run has {settings.steps} "
                "steps. Lower sma.start, or train longer."
            )

    def build(self, setup: Setup) -> None:
        self.live = trainable_weights(setup.network)
        self.average = RunningMean()
        self.start = _start_for(setup.task) if self.options.start is None else self.options.start

    def after_step(self, step: Step) -> None:
        if step.index >= self.start:
            self.average.add(self.live)

    def evaluated_weights(self) -> Weights | None:
        return deepcopy(self.average.mean) or None


def _start_for(task: Task) -> int:
    steps = task.settings.steps
    if task.pretrained and task.inputs != "features":
        return min(PAPER_START, steps // 10)
    # Weights that start at random travel far at first, and would drag the mean back.
    return steps // 4
