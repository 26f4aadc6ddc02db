from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Need, Step, Term, Terms, option, register
from unseen.deep.losses.risk import vrex
from unseen.deep.methods.parts.warmup import WarmedUpPenalty, WarmupOptions


@register
class Vrex(WarmedUpPenalty):
    """Evens out the domains' risks by penalising their variance."""

    name = "vrex"
    family = Family.RISK
    paper = "Krueger et al., Out-of-Distribution Generalization via Risk Extrapolation, ICML 2021"
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"weight": 10.0, "warmup_steps": 500}}
    domainbed_name = "VREx"
    domainbed_names = {
        "vrex_lambda": "weight",
        "vrex_penalty_anneal_iters": "warmup_steps",
    }

    @dataclass(frozen=True)
    class Options(WarmupOptions):
        weight: float = option(10.0, "Weight of the penalty after warm-up", LogUniform(0.1, 1e5))

    def terms(self, step: Step) -> Terms:
        batch = step.batch
        penalty = vrex(batch.by_domain(step.logits), batch.by_domain(batch.labels))
        return {"vrex": Term(penalty, self.weight_at(step))}
