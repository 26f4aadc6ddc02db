from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unseen.deep.core import Batch, Choice, Family, Method, Need, Network, Task, option, register


class MarginalNetwork(Network):
    """A head over each image's features and their mean in its domain.

    The head's second half is a layer of its own, which equals one layer on the concatenation.
    """

    uses_other_images = True

    def __init__(self, network: Network, task: Task, batch_share: float) -> None:
        super().__init__(network.encoder, network.head)
        self.batch_share = batch_share
        self.summary_head = nn.Linear(self.encoder.width, len(task.classes), bias=False)
        nn.init.zeros_(self.summary_head.weight)
        self.summaries = nn.Buffer(torch.zeros(len(task.domains), self.encoder.width))

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.encoder(inputs)
        return self.head(features) + self.summary_head(features.mean(0, keepdim=True))

    def classify(self, features: Tensor, batch: Batch) -> Tensor:
        summaries = []
        for domain, rows in zip(batch.present, batch.by_domain(features), strict=True):
            past = (1 - self.batch_share) * self.summaries[domain]
            summary = self.batch_share * rows.mean(0) + past
            self.summaries[domain] = summary.detach()
            summaries.append(summary.expand_as(rows))
        return self.head(features) + self.summary_head(torch.cat(summaries))


@register
class Mtl(Method):
    """Gives the head a summary of the domain: the mean features of the images around it."""

    name = "mtl"
    family = Family.CONTEXT
    paper = "Blanchard et al., Domain Generalization by Marginal Transfer Learning, JMLR 2021"
    needs = frozenset({Need.DOMAINS})
    domainbed_name = "MTL"
    domainbed_names = {"mtl_ema": "batch_share"}

    @dataclass(frozen=True)
    class Options:
        batch_share: float = option(
            0.99, "The current batch's share of a summary", Choice(0.5, 0.9, 0.99, 1.0), most=1
        )

    def adapt_network(self, network: Network, task: Task) -> Network:
        return MarginalNetwork(network, task, self.options.batch_share)
