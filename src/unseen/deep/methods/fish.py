from collections.abc import Iterator
from dataclasses import dataclass

import torch

from unseen.deep.core import Choice, Family, Method, Need, Step, option, register


@register
class Fish(Method):
    """Steps on each domain in turn, then keeps part of the way, which favours agreeing steps."""

    name = "fish"
    any_target = True
    family = Family.GRADIENTS
    paper = "Shi et al., Gradient Matching for Domain Generalization, ICLR 2022"
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})
    domainbed_name = "Fish"
    domainbed_names = {"meta_lr": "meta_lr"}

    @dataclass(frozen=True)
    class Options:
        meta_lr: float = option(0.5, "Share of the way that is kept", Choice(0.05, 0.1, 0.5))

    def main_updates(self, step: Step) -> Iterator[Step]:
        network = step.network
        statistics = [buffer for buffer in network.buffers() if buffer.is_floating_point()]
        moving = [*network.trained_weights(), *statistics]
        start = [value.detach().clone() for value in moving]
        yield from step.by_domain
        with torch.no_grad():
            torch._foreach_lerp_(moving, start, 1 - self.options.meta_lr)
