from collections.abc import Sequence

from torch import Tensor

from unseen.deep.core import register
from unseen.deep.losses.alignment import mmd
from unseen.deep.methods.parts.mixtures import MixtureAlignment


@register
class CausIrlMmd(MixtureAlignment):
    """Pulls two random mixtures of the domains towards equal distributions."""

    name = "causirl-mmd"
    any_target = True
    domainbed_name = "CausIRL_MMD"

    def distance(self, mixtures: Sequence[Tensor]) -> Tensor:
        return mmd(mixtures)
