from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Method, Need, Step, Term, Terms, option, register
from unseen.deep.losses.alignment import mmd


@register
class Mmd(Method):
    """Pulls the domains' feature distributions together under Gaussian kernels."""

    name = "mmd"
    any_target = True
    family = Family.ALIGNMENT
    paper = "Li et al., Domain Generalization with Adversarial Feature Learning, CVPR 2018"
    needs = frozenset({Need.DOMAINS})
    domainbed_name = "MMD"
    domainbed_names = {"mmd_gamma": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(1.0, "Weight of the penalty", LogUniform(0.1, 10))

    def terms(self, step: Step) -> Terms:
        return {"mmd": Term(mmd(step.batch.by_domain(step.features)), self.options.weight)}
