from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unseen.deep.core import Family, LogUniform, Method, Need, Setup, Step, option, register


@register
class GroupDro(Method):
    """Shifts weight towards the domains with the highest loss."""

    name = "groupdro"
    any_target = True
    family = Family.RISK
    paper = "Sagawa et al., Distributionally Robust Neural Networks for Group Shifts, ICLR 2020"
    needs = frozenset({Need.DOMAINS})
    domainbed_name = "GroupDRO"
    domainbed_names = {"groupdro_eta": "eta"}

    @dataclass(frozen=True)
    class Options:
        eta: float = option(0.01, "Step size of the domain weights", LogUniform(1e-3, 0.1))

    def build(self, setup: Setup) -> None:
        self.log_weights = nn.Buffer(torch.zeros(len(setup.task.domains)))

    def task_loss(self, step: Step) -> Tensor:
        batch = step.batch
        drawn = torch.stack([domains[0] for domains in batch.by_domain(batch.domains)])
        # A domain that is drawn in only some steps counts for more when it is.
        risks = step.risks * (len(batch.sizes) / len(drawn))
        raised = self.log_weights.index_add(0, drawn, risks.detach(), alpha=self.options.eta)
        self.log_weights.copy_(raised.log_softmax(0))
        return self.log_weights.exp()[drawn] @ risks
