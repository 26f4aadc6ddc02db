from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from unseen.deep.core import (
    Batch,
    Choice,
    Family,
    Group,
    LogUniform,
    Method,
    Need,
    Setup,
    Step,
    Term,
    Terms,
    Uniform,
    option,
    register,
)
from unseen.deep.methods.parts.layers import require_plain_head


@register
class Transfer(Method):
    """Learns features on which no head near the real one does much better in one domain."""

    name = "transfer"
    family = Family.RISK
    paper = (
        "Zhang et al., Quantifying and Improving Transferability in Domain Generalization, "
        "NeurIPS 2021"
    )
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"weight": 1.0}}
    domainbed_name = "Transfer"
    domainbed_names = {
        "t_lambda": "weight",
        "delta": "radius",
        "d_steps_per_g": "adversary_steps",
        "lr_d": "adversary_lr",
    }
    domainbed_fixed = {"gda": ..., "beta1": ..., "weight_decay_d": ...}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the gap between domains", LogUniform(0.01, 10))
        radius: float = option(2.0, "How far the adversary may lie from the head", Uniform(0.1, 3))
        adversary_steps: int = option(10, "Its steps in each of the run's", Choice(1, 2, 5))
        adversary_lr: float = option(1e-3, "Their size", LogUniform(10**-4.5, 10**-2.5))

    def build(self, setup: Setup) -> None:
        require_plain_head(setup, self.name)
        self.adversary = deepcopy(setup.network.head)

    def parameter_groups(self) -> Sequence[Group]:
        return ()

    def main_updates(self, step: Step) -> Iterator[Step | Terms]:
        batch = step.batch
        yield step
        if any(weight.requires_grad for weight in step.network.encoder.parameters()):
            yield {"gap": Term(self.gap(step.on(batch).features, batch), self.options.weight)}
        with torch.no_grad():
            features = step.on(batch).features
        self._widen_gap(step, features)

    def gap(self, features: Tensor, batch: Batch) -> Tensor:
        """The adversary's highest risk in any domain, less its lowest."""
        losses = F.cross_entropy(self.adversary(features), batch.labels, reduction="none")
        risks = batch.domain_means(losses)
        return risks.max() - risks.min()

    @torch.no_grad()
    def _widen_gap(self, step: Step, features: Tensor) -> None:
        """Projected gradient ascent, from the real head."""
        options = self.options
        weights: list[Tensor] = list(self.adversary.parameters())
        centre = [weight.detach() for weight in step.network.head.parameters()]
        torch._foreach_copy_(weights, centre)
        for _ in range(options.adversary_steps):
            with torch.enable_grad():
                slopes = torch.autograd.grad(self.gap(features, step.batch), weights)
            torch._foreach_add_(weights, slopes, alpha=options.adversary_lr * options.weight)
            distance = parameters_to_vector(weights).dist(parameters_to_vector(centre))
            excess = (1 - options.radius / distance.clamp_min(1e-12)).clamp_min(0)
            for weight, origin in zip(weights, centre, strict=True):
                weight.lerp_(origin, excess)
