from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unseen.deep.core import (
    Batch,
    Family,
    Method,
    Need,
    Network,
    Setup,
    Step,
    Task,
    Term,
    Terms,
    option,
    register,
)
from unseen.deep.methods.parts.stages import channel_axis, stage_widths

FEATURES = "features"


class MaskedNetwork(Network):
    """Keeps each unit with a probability that each source domain learns for itself."""

    def __init__(self, network: Network, stages: dict[str, int], domains: int) -> None:
        super().__init__(network.encoder, network.head)
        self.domain_count = domains
        self.masks = nn.ParameterDict(
            {
                place: nn.Parameter(torch.rand(domains, width))
                for place, width in {**stages, FEATURES: self.encoder.width}.items()
            }
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([self.head(features) for features in self._passes(inputs)]).mean(0)

    def embed(self, inputs: Tensor) -> Tensor:
        return torch.stack(list(self._passes(inputs))).mean(0)

    def classify(self, features: Tensor, batch: Batch) -> Tensor:
        return self.head(self.sampled(FEATURES, features, batch))

    def sampled(self, place: str, output: Tensor, batch: Batch) -> Tensor:
        """Each row under a hard draw from its domain's mask, with a straight-through gradient."""
        soft = self.masks[place].sigmoid()[batch.domains]
        hard = torch.rand_like(soft) < soft
        return _masked(output, soft - soft.detach() + hard)

    def _passes(self, inputs: Tensor) -> Iterator[Tensor]:
        """The features under each domain's soft masks. All share the stages before the first."""
        stages = list(self.encoder.stages.items())
        shared = self.encoder.normalize(inputs)
        place = ""
        while stages and place not in self.masks:
            place, stage = stages.pop(0)
            shared = stage(shared)
        for domain in range(self.domain_count):
            value = self._softly(place, shared, domain)
            for name, stage in stages:
                value = self._softly(name, stage(value), domain)
            yield self._softly(FEATURES, self.encoder.pool(value), domain)

    def _softly(self, place: str, output: Tensor, domain: int) -> Tensor:
        if place not in self.masks:
            return output
        return _masked(output, self.masks[place][domain : domain + 1].sigmoid())


def _masked(output: Tensor, mask: Tensor) -> Tensor:
    shape = [mask.shape[0]] + [1] * (output.ndim - 1)
    shape[channel_axis(output)] = -1
    return output * mask.reshape(shape).to(output.dtype)


def soft_overlap(masks: Tensor) -> Tensor:
    """The soft intersection over union of K×D keep-probabilities, averaged over pairs."""
    both, sizes, count = masks @ masks.T, masks.sum(1), len(masks)
    overlaps = both / (sizes[:, None] + sizes - both)
    return overlaps.triu(1).sum() / (count * (count - 1) / 2)


@register
class Dmg(Method):
    """Lets each domain learn which units to use, and predicts with every domain's choice."""

    name = "dmg"
    family = Family.FEATURES
    paper = (
        "Chattopadhyay et al., Learning to Balance Specificity and Invariance for In and Out of "
        "Domain Generalization, ECCV 2020"
    )
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the overlap between domains' masks")
        stages: int = option(2, "How many of the last stages have their input masked, as the head")

    def adapt_network(self, network: Network, task: Task) -> Network:
        widths = stage_widths(network.encoder, task) if task.inputs == "pixels" else {}
        masked = list(widths)[-1 - self.options.stages : -1]
        return MaskedNetwork(network, {name: widths[name] for name in masked}, len(task.domains))

    def build(self, setup: Setup) -> None:
        # Reached through `setup`: as a submodule, the network would be stored and trained twice.
        self.setup = setup

    @property
    def network(self) -> MaskedNetwork:
        assert isinstance(self.setup.network, MaskedNetwork)
        return self.setup.network

    def alter_stage(self, stage: str, output: Tensor, batch: Batch) -> Tensor:
        return self.network.sampled(stage, output, batch) if stage in self.network.masks else output

    def terms(self, step: Step) -> Terms:
        overlaps = [soft_overlap(logits.sigmoid()) for logits in self.network.masks.values()]
        return {"overlap": Term(torch.stack(overlaps).sum(), self.options.weight)}
