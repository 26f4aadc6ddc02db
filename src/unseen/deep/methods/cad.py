from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Choice, Family, Method, Need, Step, Term, Terms, option, register
from unseen.deep.methods.parts.rows import masked_logsumexp, masked_mean

_BASE_TEMPERATURE = 0.07


@register
class Cad(Method):
    """Makes an image's nearest neighbours, by features, come from other domains."""

    name = "cad"
    family = Family.ALIGNMENT
    paper = "Ruan, Dubois and Maddison, Optimal Representations for Covariate Shift, ICLR 2022"
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"normalize": False}}
    domainbed_name = "CAD"
    domainbed_names = {
        "lmbda": "weight",
        "temperature": "temperature",
        "is_normalized": "normalize",
    }
    domainbed_fixed = {"is_project": False, "is_flipped": True}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(
            0.1, "Weight of the bottleneck", Choice(1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
        )
        temperature: float = option(0.1, "Divides the similarities", Choice(0.05, 0.1), least=1e-3)
        normalize: bool = option(True, "Compare features by cosine, not by dot product")

    def neighbours(self, classmates: Tensor) -> Tensor:
        """Which other rows each row may take for its neighbour."""
        return ~torch.eye(len(classmates), dtype=torch.bool, device=classmates.device)

    def terms(self, step: Step) -> Terms:
        options, labels, domains = self.options, step.batch.labels, step.batch.domains
        features = F.normalize(step.features) if options.normalize else step.features
        similarities = features @ features.T / options.temperature
        classmates = (labels[:, None] == labels).fill_diagonal_(False)
        allowed = self.neighbours(classmates)
        foreign = allowed & (domains[:, None] != domains)
        losses = masked_logsumexp(similarities, allowed) - masked_logsumexp(similarities, foreign)
        loss = masked_mean(losses, classmates.any(1) & foreign.any(1))
        return {self.name: Term(loss * options.temperature / _BASE_TEMPERATURE, options.weight)}
