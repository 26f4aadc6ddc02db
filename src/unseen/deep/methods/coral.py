from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Method, Need, Step, Term, Terms, option, register
from unseen.deep.losses.alignment import coral


@register
class Coral(Method):
    """Pulls the domains' features towards equal means and covariances."""

    name = "coral"
    any_target = True
    family = Family.ALIGNMENT
    paper = "Sun and Saenko, Deep CORAL, ECCV Workshops 2016"
    needs = frozenset({Need.DOMAINS, Need.PAIRS})
    domainbed_name = "CORAL"
    domainbed_names = {"mmd_gamma": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(1.0, "Weight of the penalty", LogUniform(0.1, 10))

    def terms(self, step: Step) -> Terms:
        return {"coral": Term(coral(step.batch.by_domain(step.features)), self.options.weight)}
