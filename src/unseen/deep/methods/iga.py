from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from unseen.deep.core import (
    Family,
    LogUniform,
    Method,
    Need,
    Step,
    Task,
    Term,
    Terms,
    option,
    register,
)
from unseen.support.errors import Unsuitable


@register
class Iga(Method):
    """Penalises the spread of the domains' gradients around their mean."""

    name = "iga"
    any_target = True
    family = Family.GRADIENTS
    paper = (
        "Koyama and Yamaguchi, Out-of-Distribution Generalization with Maximal Invariant "
        "Predictor, arXiv 2008.01883"
    )
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})
    preset_options = {"domainbed": {"weight": 1000.0}}
    domainbed_name = "IGA"
    domainbed_names = {"penalty": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.01, "Weight of the penalty", LogUniform(10, 1e5))

    def check(self, task: Task) -> None:
        if task.settings.compile:
            raise Unsuitable(
                "iga needs second derivatives, which torch.compile lacks. Leave it off."
            )

    def task_loss(self, step: Step) -> Tensor:
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernels have no second derivative
            return torch.cat([part.risks for part in step.by_domain]).mean()

    def terms(self, step: Step) -> Terms:
        gradients = step.domain_gradients(lambda part: part.risks[0], differentiable=True)
        spreads = [(rows - rows.mean(0)).square().sum() for rows in gradients]
        return {"iga": Term(torch.stack(spreads).sum(), self.options.weight)}
