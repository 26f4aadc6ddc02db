from collections.abc import Sequence

from torch import Tensor

from unseen.deep.core import register
from unseen.deep.losses.alignment import coral
from unseen.deep.methods.parts.mixtures import MixtureAlignment


@register
class CausIrlCoral(MixtureAlignment):
    """Pulls two random mixtures of the domains towards equal means and covariances."""

    name = "causirl-coral"
    any_target = True
    domainbed_name = "CausIRL_CORAL"

    def distance(self, mixtures: Sequence[Tensor]) -> Tensor:
        return coral(mixtures)
