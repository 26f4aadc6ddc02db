from dataclasses import dataclass

import torch
import torch.nn.functional as F

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.deep.core import Choice, Family, Need, Step, Term, Terms, Uniform, option, register
from unseen.deep.methods.parts.warmup import WarmedUpAtOwnRate
from unseen.learners.learner import Protocol

_KERNEL_RATES = tuple(10.0**power for power in range(-4, 4))


@register
class Rdm(WarmedUpAtOwnRate):
    """Makes the images' losses in the worst domain be distributed as they are overall."""

    name = "rdm"
    family = Family.RISK
    paper = "Nguyen et al., Domain Generalisation via Risk Distribution Matching, WACV 2024"
    needs = frozenset({Need.DOMAINS, Need.PAIRS})
    preset_options = {"domainbed": {"weight": 5.0, "warmup_steps": 1500, "lr": 1.5e-5}}
    domainbed_name = "RDM"
    domainbed_names = {
        "rdm_lambda": "weight",
        "variance_weight": "variance_weight",
        "rdm_penalty_anneal_iters": "warmup_steps",
        "rdm_lr": "lr",
    }

    @dataclass(frozen=True)
    class Options:
        weight: float = option(1.0, "Weight of the distributions' distance", Uniform(0.1, 10))
        variance_weight: float = option(0.004, "Weight of their variances", Uniform(0.001, 0.007))
        warmup: float = option(0.3, "Fraction of the run before both apply", most=1)
        warmup_steps: int | None = option(None, "The same in steps, if given", Uniform(800, 2700))
        lr: float | None = option(
            None, "Learning rate after that, if not the run's", Uniform(8e-6, 2e-5)
        )

    @classmethod
    def protocol(cls, benchmark: str | None) -> Protocol:
        own: dict[str, tuple[float, Uniform | Choice]] = {}
        if benchmark in ("domainnet", "terra-incognita"):
            own["batch_size"] = (40, Uniform(30, 60))
        elif not has_small_images(benchmark):
            own["batch_size"] = (88, Uniform(70, 100))
        if benchmark in ("domainnet", "terra-incognita", "office-home"):
            own["rdm.variance_weight"] = (0.0, Choice(0.0))
        if benchmark in ("pacs", "terra-incognita"):
            own["rdm.weight"] = (5.0, Uniform(1, 10))
        if benchmark == "domainnet":
            own["rdm.weight"] = (0.5, Uniform(0.1, 1))
            own["rdm.warmup_steps"] = (2400, Uniform(1500, 3000))
        return own

    def terms(self, step: Step) -> Terms:
        batch = step.batch
        losses = F.cross_entropy(step.logits, batch.labels, reduction="none")
        # The worst domain is marked, not picked out, which would wait for the device.
        drawn = torch.stack([domains[0] for domains in batch.by_domain(batch.domains)])
        worst = batch.domains == drawn.gather(0, step.risks.argmax(0, keepdim=True))
        count = worst.sum()
        contrast = worst / count - 1 / len(losses)
        distances = (losses[:, None] - losses).square()
        kernel = torch.stack([(-rate * distances).exp() for rate in _KERNEL_RATES]).sum(0)
        worst_variance = (worst * (losses - step.risks.max()).square()).sum() / (count - 1)
        variance_weight = self.options.variance_weight if self.is_warm(step) else 0.0
        return {
            "rdm": Term(contrast.to(kernel) @ kernel @ contrast.to(kernel), self.weight_at(step)),
            "loss_variance": Term(losses.var() + worst_variance, variance_weight),
        }
