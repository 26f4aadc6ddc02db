from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoded
from unseen.deep.core import Batch, Family, Method, Need, Network, Step, Task, option, register
from unseen.deep.methods.parts.stages import inner_stages, stage_widths
from unseen.support.errors import Unsuitable

_MOST_STAGES = 4


class _Node(nn.Module):
    """Merges the running value with the next stage's output."""

    def __init__(self, running: int, stage: int, dropout: float) -> None:
        super().__init__()
        self.carry = nn.Sequential(nn.Conv2d(running, running, 1), nn.ReLU())
        self.merge = nn.Sequential(
            nn.Dropout2d(dropout), nn.Conv2d(running + stage, 2 * stage, 1), nn.ReLU()
        )

    def forward(self, running: Tensor, stage: Tensor) -> Tensor:
        # At half the size this is a 1×1 convolution of stride 2, but it suits any ratio.
        carried = self.carry(F.interpolate(running, stage.shape[2:]))
        return self.merge(torch.cat([carried, stage], dim=1))


class _Branch(nn.Module):
    """One domain's aggregation of the stages, and of the features if `dense` counts them."""

    def __init__(self, widths: Sequence[int], dense: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.nodes = nn.ModuleList()
        running = widths[0]
        for width in widths[1:]:
            self.nodes.append(_Node(running, width, dropout))
            running = 2 * width
        self.dense = None
        if dense:
            self.dense = nn.Sequential(nn.Linear(running + dense, 2 * dense), nn.ReLU())
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(2 * dense or running, classes)
        )

    def forward(self, features: Tensor, running: Tensor, *later: Tensor) -> Tensor:
        for node, stage in zip(self.nodes, later, strict=True):
            running = node(running, stage)
        pooled = running.mean((2, 3))
        if self.dense is not None:
            pooled = self.dense(torch.cat([pooled, features], dim=1))
        return self.classifier(pooled)


class AggregatingNetwork(Network):
    """A shared backbone, and in place of the head one side network per source domain."""

    def __init__(self, network: Network, task: Task, dropout: float) -> None:
        encoder = network.encoder
        if not (inner := inner_stages(encoder)):
            raise Unsuitable(
                "dsam reads several stages of the backbone, and this one cannot be cut into "
                "stages. Use a ResNet, a ViT or small-cnn."
            )
        names = [*inner, list(encoder.stages)[-1]]
        read = names[:: -max(1, len(names) // _MOST_STAGES)][::-1]
        widths = stage_widths(encoder, task)
        # Layers after the last stage, such as the small CNN's dense one, are read too.
        dense = encoder.width if list(encoder.pool.parameters()) else 0
        branches = nn.ModuleList(
            _Branch([widths[name] for name in read], dense, len(task.classes), dropout)
            for _ in task.domains
        )
        super().__init__(encoder, branches)
        self.read = read

    def forward(self, inputs: Tensor) -> Tensor:
        return self._vote(inputs, without=None)

    def validate(self, inputs: Tensor, domain: int) -> Tensor:
        # An unseen domain has no branch of its own either.
        return self._vote(inputs, without=domain)

    def training_logits(self, encoded: Encoded, batch: Batch) -> Tensor:
        branches = list(self.head.children())
        pieces = zip(batch.present, *map(batch.by_domain, self._readings(encoded)), strict=True)
        return torch.cat([branches[domain](*readings) for domain, *readings in pieces])

    def classify(self, features: Tensor, batch: Batch) -> Tensor:
        raise Unsuitable(
            "dsam has no head on the feature vector, which another method in this recipe needs. "
            "Keep one of them."
        )

    def _vote(self, inputs: Tensor, without: int | None) -> Tensor:
        readings = self._readings(self.encoder.trace(inputs))
        branches = [branch for d, branch in enumerate(self.head.children()) if d != without]
        return torch.stack([branch(*readings) for branch in branches]).mean(0)

    def _readings(self, encoded: Encoded) -> list[Tensor]:
        maps = [encoded.maps[name].to(encoded.features.dtype) for name in self.read]
        if self.encoder.layout == "tokens":
            maps = [tokens.transpose(1, 2)[..., None] for tokens in maps]
        return [encoded.features, *maps]


@register
class Dsam(Method):
    """Gives each domain a side network over the backbone's stages, and lets them all vote."""

    name = "dsam"
    family = Family.FEATURES
    paper = (
        "D'Innocente and Caputo, Domain Generalization with Domain-Specific Aggregation Modules, "
        "GCPR 2018"
    )
    needs = frozenset({Need.PIXELS, Need.STAGES, Need.DOMAINS, Need.ONE_PROCESS})

    @dataclass(frozen=True)
    class Options:
        dropout: float = option(0.5, "Dropout in the side networks", most=0.95)

    def adapt_network(self, network: Network, task: Task) -> Network:
        return AggregatingNetwork(network, task, self.options.dropout)

    def task_loss(self, step: Step) -> Tensor:
        # Claiming this hook refuses, before training, the methods that classify altered features.
        return step.risks.mean()
