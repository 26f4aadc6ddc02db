from unseen.deep.core import Need, Setup, register
from unseen.deep.methods.translators import InvertibleDir, Translate
from unseen.deep.methods.translators.linear import LinearMap


@register
class DirLinear(InvertibleDir):
    """DIR with a learned affine map between the domains' frozen features."""

    name = "dir-linear"
    needs = frozenset({Need.FEATURES, Need.DOMAINS})

    def new_translator(self, setup: Setup) -> Translate:
        return LinearMap(len(setup.task.domains), width=setup.input_shape[0])
