from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Method, Step, Term, Terms, option, register


@register
class SpectralDecoupling(Method):
    """Penalises large logits, so that one easy feature cannot starve the others."""

    name = "sd"
    family = Family.FEATURES
    paper = "Pezeshki et al., Gradient Starvation, NeurIPS 2021"
    domainbed_name = "SD"
    domainbed_names = {"sd_reg": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the mean squared logit", LogUniform(1e-5, 0.1))

    def terms(self, step: Step) -> Terms:
        return {"sd": Term(step.logits.square().mean(), self.options.weight)}
