from dataclasses import dataclass

from torch import Tensor

from unseen.deep.core import Uniform, option, register
from unseen.deep.methods.parts.agreement import MaskedGradients


@register
class AndMask(MaskedGradients):
    """Moves a weight only where the domains' gradients have the same sign."""

    name = "andmask"
    any_target = True
    paper = "Parascandolo et al., Learning Explanations that are Hard to Vary, ICLR 2021"
    domainbed_name = "ANDMask"
    domainbed_names = {"tau": "threshold"}

    @dataclass(frozen=True)
    class Options:
        threshold: float = option(1.0, "Least size of the mean sign", Uniform(0.5, 1), most=1)

    def mask(self, agreement: Tensor, gradients: Tensor) -> Tensor:
        return (agreement >= self.options.threshold).to(gradients.dtype)
