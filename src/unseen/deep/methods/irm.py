from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Need, Step, Term, Terms, option, register
from unseen.deep.losses.risk import irm
from unseen.deep.methods.parts.warmup import WarmedUpPenalty, WarmupOptions


@register
class Irm(WarmedUpPenalty):
    """Penalises logits that any one domain would rather rescale."""

    name = "irm"
    family = Family.RISK
    paper = "Arjovsky et al., Invariant Risk Minimization, arXiv 1907.02893"
    needs = frozenset({Need.DOMAINS, Need.PAIRS})
    preset_options = {"domainbed": {"weight": 100.0, "warmup_steps": 500}}
    domainbed_name = "IRM"
    domainbed_names = {
        "irm_lambda": "weight",
        "irm_penalty_anneal_iters": "warmup_steps",
    }

    @dataclass(frozen=True)
    class Options(WarmupOptions):
        weight: float = option(1.0, "Weight of the penalty after warm-up", LogUniform(0.1, 1e5))

    def terms(self, step: Step) -> Terms:
        batch = step.batch
        penalty = irm(batch.by_domain(step.logits), batch.by_domain(batch.labels))
        return {"irm": Term(penalty, self.weight_at(step))}
