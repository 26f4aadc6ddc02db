"""The schedule that the penalties with a warm-up share."""

from dataclasses import dataclass

from unseen.deep.core import LogUniform, Method, Step, option
from unseen.deep.methods.parts.layers import lr_ratio


@dataclass(frozen=True)
class WarmupOptions:
    warmup: float = option(0.1, "Fraction of the run before the full weight applies", most=1)
    warmup_steps: int | None = option(None, "The same in steps, if given", LogUniform(1, 1e4))


class WarmedUpPenalty(Method):
    """A penalty whose weight is `early_weight` in the warm-up, and `options.weight` after it."""

    early_weight = 1.0

    def weight_at(self, step: Step) -> float:
        return self.options.weight if self.is_warm(step) else self.early_weight

    def is_warm(self, step: Step) -> bool:
        return step.index >= self.switch(step, self.options.warmup_steps)

    def resets_optimizer(self, step: Step) -> bool:
        # Adam's moments would misjudge the jump in the gradient's size.
        return step.index == self.switch(step, self.options.warmup_steps)

    def switch(self, step: Step, given: int | None) -> int:
        """The step at which a warm-up ends."""
        steps = step.setup.task.settings.steps
        return round(self.options.warmup * steps) if given is None else given


class WarmedUpAtOwnRate(WarmedUpPenalty):
    """After the warm-up, it trains at `options.lr` if that is given."""

    early_weight = 0.0

    def lr_factor(self, step: Step) -> float:
        return lr_ratio(self.options.lr, step.setup) if self.is_warm(step) else 1.0
