from dataclasses import dataclass

from unseen.deep.core import LogUniform, Step, Term, Terms, option, register
from unseen.deep.methods.ib_erm import IbErm, feature_variance
from unseen.deep.methods.irm import Irm


@register
class IbIrm(Irm):
    """IRM's penalty, with ib-erm's on the features' variance."""

    name = "ib-irm"
    paper = IbErm.paper
    preset_options = {
        "domainbed": Irm.preset_options["domainbed"] | {"ib_weight": 100.0, "ib_warmup_steps": 500}
    }
    domainbed_name = "IB_IRM"
    domainbed_names = Irm.domainbed_names | {
        "ib_lambda": "ib_weight",
        "ib_penalty_anneal_iters": "ib_warmup_steps",
    }

    @dataclass(frozen=True)
    class Options(Irm.Options):
        ib_weight: float = option(0.1, "Weight of the variance", LogUniform(0.1, 1e5))
        ib_warmup_steps: int | None = option(
            None, "Steps before that applies, if not `warmup` of the run", LogUniform(1, 1e4)
        )

    def resets_optimizer(self, step: Step) -> bool:
        switch = self.switch(step, self.options.ib_warmup_steps)
        return step.index == switch or super().resets_optimizer(step)

    def terms(self, step: Step) -> Terms:
        applies = step.index >= self.switch(step, self.options.ib_warmup_steps)
        bottleneck = Term(feature_variance(step), self.options.ib_weight if applies else 0.0)
        return {**super().terms(step), "bottleneck": bottleneck}
