from dataclasses import dataclass

from torch import Tensor

from unseen.deep.core import LogUniform, Task, Uniform, option, register
from unseen.deep.methods.parts.agreement import MaskedGradients
from unseen.support.errors import Unsuitable


@register
class SandMask(MaskedGradients):
    """Moves a weight as far as the domains' gradients agree in sign and in size."""

    name = "sandmask"
    any_target = True
    paper = (
        "Shahtalebi et al., SAND-mask: An Enhanced Gradient Masking Strategy for the Discovery "
        "of Invariances in Domain Generalization, arXiv 2106.02266"
    )
    domainbed_name = "SANDMask"
    domainbed_names = {"tau": "threshold", "k": "sharpness"}

    @dataclass(frozen=True)
    class Options:
        threshold: float = option(0.5, "Size that the mean sign must exceed", Uniform(0, 1))
        sharpness: float = option(10.0, "Slope of the mask", LogUniform(1e-3, 1e5))

    def check(self, task: Task) -> None:
        if self.options.threshold >= 1:
            raise Unsuitable(
                "sandmask lets a gradient pass where the mean sign exceeds the threshold, so at 1 "
                "nothing would train. Set sandmask.threshold (DomainBed's tau) below 1."
            )

    def mask(self, agreement: Tensor, gradients: Tensor) -> Tensor:
        variance = gradients.var(0, correction=min(1, len(gradients) - 1))
        margin = self.options.sharpness * (agreement - self.options.threshold)
        return (margin / variance).tanh().where(margin > 0, 0)
