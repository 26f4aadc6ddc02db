from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Family, LogUniform, Method, Need, Step, option, register
from unseen.deep.methods.parts.rows import beta_draws, per_row, ring_partners


@register
class Mixup(Method):
    """Trains on blends of images, and of their labels, from different domains."""

    name = "mixup"
    family = Family.IMAGES
    paper = "Xu et al., Adversarial Domain Adaptation with Domain Mixup, AAAI 2020"
    needs = frozenset({Need.DOMAINS})
    alters_any_inputs = True
    domainbed_name = "Mixup"
    domainbed_names = {"mixup_alpha": "alpha"}

    @dataclass(frozen=True)
    class Options:
        alpha: float = option(
            0.2, "Blends are drawn from Beta(alpha, alpha)", LogUniform(0.1, 10), least=0.01
        )

    def task_loss(self, step: Step) -> Tensor:
        # The blend is a further view, so other methods' terms still get clean images.
        batch, inputs = step.batch, step.batch.inputs
        partners = ring_partners(batch)
        shares = beta_draws(self.options.alpha, len(batch.sizes), inputs.device)[batch.domains]
        blended = torch.lerp(inputs[partners], inputs, per_row(shares, inputs).to(inputs.dtype))
        logits = step.network.classify(step.encode(blended), batch)
        own = F.cross_entropy(logits, batch.labels, reduction="none")
        other = F.cross_entropy(logits, batch.labels[partners], reduction="none")
        return batch.domain_means(shares * own + (1 - shares) * other).mean()
