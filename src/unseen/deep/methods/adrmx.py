from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.deep.core import (
    Choice,
    Family,
    Method,
    Need,
    Network,
    Phase,
    Setup,
    Step,
    Task,
    Term,
    Terms,
    option,
    register,
)
from unseen.deep.methods.parts.layers import mlp
from unseen.deep.methods.parts.rows import class_partners, masked_logsumexp
from unseen.learners.learner import Protocol
from unseen.support.errors import Unsuitable

DOMAIN_ENCODER = "adrmx-domain"
_TEMPERATURE = 0.07
_LEAST_PROBABILITY = 1e-5


@register
class Adrmx(Method):
    """Takes features to be a class part plus a domain part, and trains on remixed sums."""

    name = "adrmx"
    family = Family.FACTORS
    paper = (
        "Demirel, Aptoula and Ozkan, ADRMX: Additive Disentanglement of Domain Features with "
        "Remix Loss, arXiv 2308.06624"
    )
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"adversary_weight": 0.75, "discriminator_steps": 2, "depth": 9}}
    preset_settings = {"domainbed": {"betas": (0.5, 0.9)}}
    domainbed_name = "ADRMX"
    domainbed_names = {
        "cnt_lambda": "contrast_weight",
        "dclf_lambda": "domain_weight",
        "disc_lambda": "adversary_weight",
        "rmxd_lambda": "remix_weight",
        "d_steps_per_g_step": "discriminator_steps",
        "mlp_width": "width",
        "mlp_depth": "depth",
        "mlp_dropout": "dropout",
    }
    domainbed_settings = {"beta1": "betas"}

    @dataclass(frozen=True)
    class Options:
        contrast_weight: float = option(1.0, "Weight of the two contrastive losses")
        domain_weight: float = option(1.0, "Weight of the domain part's own task")
        remix_weight: float = option(1.0, "Weight of the remixed features' loss")
        adversary_weight: float = option(0.1, "Weight of the discriminator's loss, negated")
        discriminator_steps: int = option(
            0, "Discriminator steps before each of the encoders'; 0 trains both in every step"
        )
        width: int = option(256, "Discriminator's hidden width", least=1)
        depth: int = option(3, "Discriminator's linear layers", Choice(8, 9, 10), least=1)
        dropout: float = option(0.0, "Discriminator's dropout", most=0.95)

    @classmethod
    def protocol(cls, benchmark: str | None) -> Protocol:
        no_decay = {"weight_decay": (0.0, Choice(0.0))}  # DomainBed draws one, and ignores it
        if has_small_images(benchmark):
            return no_decay | {"lr": (3e-3, Choice(5e-4, 1e-3, 2e-3, 3e-3))}
        return no_decay | {"lr": (3e-5, Choice(2e-5, 3e-5, 4e-5, 5e-5))}

    def adapt_network(self, network: Network, task: Task) -> Network:
        return Network(network.encoder, _head(network.encoder.width, len(task.classes)))

    def add_encoders(self, setup: Setup) -> None:
        self.domain_encoder = setup.add_encoder(DOMAIN_ENCODER)
        if not any(weight.requires_grad for weight in self.domain_encoder.parameters()):
            raise Unsuitable("adrmx's encoders have no weights to train. Set width above 0.")

    def build(self, setup: Setup) -> None:
        options, task, width = self.options, setup.task, setup.network.encoder.width
        self.invariant_head = _head(width, len(task.classes))
        self.domain_head = _head(width, len(task.domains))
        hidden = [options.width] * (options.depth - 1)
        self.discriminator = mlp(width, hidden, len(task.domains), options.dropout)

    def phases(self) -> Sequence[Phase]:
        return [Phase(list(self.discriminator.parameters()), self._discriminator_terms)]

    def skips_main_update(self, step: Step) -> bool:
        turns = self.options.discriminator_steps
        return (step.index + 1) % (turns + 1) < turns

    def terms(self, step: Step) -> Terms:
        options, batch, labels = self.options, step.batch, step.batch.labels
        of_domain = step.encoded(DOMAIN_ENCODER).features
        invariant = step.features - of_domain
        remixed = step.network.head(invariant + of_domain[class_partners(labels)])
        contrast = contrastive(step.features, labels) + contrastive(invariant, labels)
        domain_task = F.cross_entropy(self.domain_head(of_domain), batch.domains)
        guesses = self.discriminator(invariant)
        return {
            "invariant_task": F.cross_entropy(self.invariant_head(invariant), labels),
            "domain_task": Term(domain_task, options.domain_weight),
            "remix": Term(F.cross_entropy(remixed, labels), options.remix_weight),
            "contrast": Term(contrast, options.contrast_weight),
            "domain": Term(F.cross_entropy(guesses, batch.domains), -options.adversary_weight),
        }

    def _discriminator_terms(self, step: Step) -> Terms:
        if self.options.discriminator_steps and not self.skips_main_update(step):
            return {}
        invariant = (step.features - step.encoded(DOMAIN_ENCODER).features).detach()
        return {"discriminator": F.cross_entropy(self.discriminator(invariant), step.batch.domains)}


def contrastive(features: Tensor, labels: Tensor) -> Tensor:
    """The supervised contrastive loss, with the authors' floor and divisor."""
    directions = F.normalize(features)
    similarities = directions @ directions.T / _TEMPERATURE
    others = similarities.new_ones(similarities.shape, dtype=torch.bool).fill_diagonal_(False)
    positive = others & (labels[:, None] == labels)
    shares = (similarities - masked_logsumexp(similarities, others)[:, None]).where(positive, 0)
    losses = -(shares.exp() + _LEAST_PROBABILITY).log() * positive
    return (losses.sum(1) / positive.sum(1).clamp_min(1)).sum() / (positive.any(1).sum() + 1)


def _head(width: int, outputs: int) -> nn.Module:
    return mlp(width, [max(width // 2, 1), max(width // 4, 1)], outputs)
