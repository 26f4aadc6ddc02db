from torch import Tensor

from unseen.deep.core import register
from unseen.deep.methods.cad import Cad


@register
class CondCad(Cad):
    """Makes an image's nearest neighbours within its class come from other domains."""

    name = "condcad"
    domainbed_name = "CondCAD"

    def neighbours(self, classmates: Tensor) -> Tensor:
        return classmates
