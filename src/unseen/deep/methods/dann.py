from unseen.deep.core import register
from unseen.deep.methods.parts.adversary import DomainAdversary


@register
class Dann(DomainAdversary):
    """Trains features from which a discriminator cannot tell the domain."""

    name = "dann"
    any_target = True
    paper = "Ganin et al., Domain-Adversarial Training of Neural Networks, JMLR 2016"
    domainbed_name = "DANN"
