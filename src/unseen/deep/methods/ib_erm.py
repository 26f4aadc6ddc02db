from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.deep.core import Family, LogUniform, Need, Step, Term, Terms, option, register
from unseen.deep.methods.parts.warmup import WarmedUpPenalty, WarmupOptions


@register
class IbErm(WarmedUpPenalty):
    """Penalises the features' variance, so that they hold little beyond the class."""

    name = "ib-erm"
    any_target = True
    family = Family.FEATURES
    paper = (
        "Ahuja et al., Invariance Principle Meets Information Bottleneck for Out-of-Distribution "
        "Generalization, NeurIPS 2021"
    )
    needs = frozenset({Need.PAIRS})
    preset_options = {"domainbed": {"weight": 100.0, "warmup_steps": 500}}
    domainbed_name = "IB_ERM"
    domainbed_names = {"ib_lambda": "weight", "ib_penalty_anneal_iters": "warmup_steps"}
    early_weight = 0.0

    @dataclass(frozen=True)
    class Options(WarmupOptions):
        weight: float = option(0.1, "Weight of the variance after warm-up", LogUniform(0.1, 1e5))

    def terms(self, step: Step) -> Terms:
        return {"bottleneck": Term(feature_variance(step), self.weight_at(step))}


def feature_variance(step: Step) -> Tensor:
    """Within each domain, as a mean over domains and features."""
    return torch.stack([rows.var(0) for rows in step.batch.by_domain(step.features)]).mean()
