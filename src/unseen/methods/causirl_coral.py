from collections.abc import Sequence

from torch import Tensor

from unseen.core import register
from unseen.losses.alignment import coral
from unseen.methods.parts.mixtures import MixtureAlignment


@register
class CausIrlCoral(MixtureAlignment):
    """Pulls two random mixtures of the domains towards equal means and covariances."""

    name = "causirl-coral"
    domainbed_name = "CausIRL_CORAL"

    def distance(self, mixtures: Sequence[Tensor]) -> Tensor:
        return coral(mixtures)
