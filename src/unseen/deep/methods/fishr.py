from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import (
    Family,
    LogUniform,
    Need,
    Setup,
    Step,
    Term,
    Terms,
    Uniform,
    option,
    register,
)
from unseen.deep.methods.parts.layers import last_linear, require_plain_head
from unseen.deep.methods.parts.warmup import WarmedUpPenalty, WarmupOptions


@register
class Fishr(WarmedUpPenalty):
    """Gives the head's gradients the same variance over images in every domain."""

    name = "fishr"
    family = Family.GRADIENTS
    paper = (
        "Ramé, Dancette and Cord, Fishr: Invariant Gradient Variances for Out-of-Distribution "
        "Generalization, ICML 2022"
    )
    needs = frozenset({Need.DOMAINS, Need.PAIRS})
    preset_options = {"domainbed": {"weight": 1000.0, "warmup_steps": 1500}}
    domainbed_name = "Fishr"
    domainbed_names = {"lambda": "weight", "penalty_anneal_iters": "warmup_steps", "ema": "memory"}
    early_weight = 0.0

    @dataclass(frozen=True)
    class Options(WarmupOptions):
        warmup_steps: int | None = option(None, "The same in steps, if given", Uniform(0, 5000))
        weight: float = option(10.0, "Weight of the penalty after warm-up", LogUniform(10, 1e4))
        memory: float = option(
            0.95, "Decay of the running variances", Uniform(0.9, 0.99), most=0.999
        )

    def build(self, setup: Setup) -> None:
        require_plain_head(setup, self.name)
        classes, width = last_linear(setup.network.head).weight.shape
        self.variances = nn.Buffer(torch.zeros(len(setup.task.domains), classes, width + 1))

    def terms(self, step: Step) -> Terms:
        batch, head = step.batch, step.network.head
        errors = step.logits.softmax(1) - F.one_hot(batch.labels, step.logits.shape[1])
        inputs = F.pad(_before_last_layer(head, step.features), (0, 1), value=1.0)  # the bias's
        pieces = zip(batch.by_domain(errors), batch.by_domain(inputs), strict=True)
        # A plain decaying sum, so that the newest variance keeps a gradient of full size.
        sums = [
            self.options.memory * self.variances[domain] + gradient_variance(*piece)
            for domain, piece in zip(batch.present, pieces, strict=True)
        ]
        for domain, value in zip(batch.present, sums, strict=True):
            self.variances[domain] = value.detach()
        stacked = torch.stack(sums)
        return {"fishr": Term((stacked - stacked.mean(0)).square().mean(), self.weight_at(step))}


def gradient_variance(errors: Tensor, inputs: Tensor) -> Tensor:
    """Over rows, of a linear layer's gradients. Each is an outer product, and none is formed."""
    count = len(errors)
    return errors.square().T @ inputs.square() / count - (errors.T @ inputs / count).square()


def _before_last_layer(head: nn.Module, features: Tensor) -> Tensor:
    *earlier, _ = (layer for layer in head.modules() if not list(layer.children()))
    return nn.Sequential(*earlier)(features)
