from unseen.deep.core import Family, Method, register


@register
class Erm(Method):
    """Cross-entropy on the pooled source domains: the baseline for every other method."""

    name = "erm"
    any_target = True
    family = Family.BASELINE
    paper = "Vapnik, Statistical Learning Theory, 1998"
    domainbed_name = "ERM"
