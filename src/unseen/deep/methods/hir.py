from dataclasses import dataclass

from unseen.deep.core import Family, LogUniform, Method, Need, Step, Term, Terms, option, register


@register
class Hir(Method):
    """Aligns the predictions, not the features, of one class's images across domains."""

    name = "hir"
    family = Family.ALIGNMENT
    paper = "Wang, Loog and van Gemert, Respecting Domain Relations, ICPR 2020"
    needs = frozenset({Need.DOMAINS})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the mean KL divergence", LogUniform(1e-3, 10))

    def terms(self, step: Step) -> Terms:
        labels, domains = step.batch.labels, step.batch.domains
        log_p = step.logits.log_softmax(1)
        p = log_p.exp()
        divergences = (p * log_p).sum(1, keepdim=True) - p @ log_p.T
        pairs = (labels[:, None] == labels) & (domains[:, None] != domains)
        penalty = (divergences * pairs).sum() / pairs.sum().clamp_min(1)
        return {"hir": Term(penalty, self.options.weight)}
