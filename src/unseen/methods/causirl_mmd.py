from collections.abc import Sequence

from torch import Tensor

from unseen.core import register
from unseen.losses.alignment import mmd
from unseen.methods.parts.mixtures import MixtureAlignment


@register
class CausIrlMmd(MixtureAlignment):
    """Pulls two random mixtures of the domains towards equal distributions."""

    name = "causirl-mmd"
    domainbed_name = "CausIRL_MMD"

    def distance(self, mixtures: Sequence[Tensor]) -> Tensor:
        return mmd(mixtures)
