from unseen.deep.core import Setup, register
from unseen.deep.methods.translators import InvertibleDir, Translate
from unseen.deep.methods.translators.color import ColorMap


@register
class DirColor(InvertibleDir):
    """DIR with a learned colour map per domain, for stains, scanners and lighting."""

    name = "dir-color"

    def new_translator(self, setup: Setup) -> Translate:
        return ColorMap(len(setup.task.domains), dimensions=setup.input_shape[0])
