from dataclasses import dataclass
from statistics import NormalDist

import torch
from torch import Tensor

from unseen.deep.core import Family, LogUniform, Need, Step, Uniform, option, register
from unseen.deep.methods.parts.warmup import WarmedUpAtOwnRate

_HALVINGS = 24


@register
class Eqrm(WarmedUpAtOwnRate):
    """Minimises a high quantile of the risk over domains, estimated from the sources' risks."""

    name = "eqrm"
    any_target = True
    family = Family.RISK
    paper = (
        "Eastwood et al., Probable Domain Generalization via Quantile Risk Minimization, "
        "NeurIPS 2022"
    )
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"warmup_steps": 2500, "lr": 1e-6}}
    domainbed_name = "EQRM"
    domainbed_names = {
        "eqrm_quantile": "quantile",
        "eqrm_burnin_iters": "warmup_steps",
        "eqrm_lr": "lr",
    }

    @dataclass(frozen=True)
    class Options:
        quantile: float = option(
            0.75, "The quantile", Uniform(0.5, 0.99), least=1e-6, most=1 - 1e-6
        )
        warmup: float = option(0.5, "Fraction of the run that minimises the mean risk", most=1)
        warmup_steps: int | None = option(
            None, "The same in steps, if given", LogUniform(10**2.5, 10**3.5)
        )
        lr: float | None = option(
            None, "Learning rate after that, if not the run's", LogUniform(1e-7, 1e-5)
        )

    def task_loss(self, step: Step) -> Tensor:
        if self.is_warm(step) and len(step.risks) > 1:
            return smoothed_quantile(step.risks, self.options.quantile)
        return step.risks.mean()


def smoothed_quantile(values: Tensor, level: float) -> Tensor:
    """A quantile of the Gaussian kernel density estimate of `values`, found by bisection.

    As in the authors' code, the gradient passes through the two ends of the first bracket.
    """
    bandwidth = 1.06 * (values.var() + 1e-20).sqrt() * len(values) ** -0.2
    offset = bandwidth * NormalDist().inv_cdf(level)
    low, high = values.min() + offset, values.max() + offset
    with torch.no_grad():
        share = torch.full_like(low, 0.5)
        for halving in range(2, _HALVINGS + 2):
            below = torch.special.ndtr((low.lerp(high, share) - values) / bandwidth).mean()
            share += (level - below).sign() / 2**halving
    return low.lerp(high, share)
