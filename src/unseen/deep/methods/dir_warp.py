from unseen.deep.core import Setup, register
from unseen.deep.methods.translators import InvertibleDir, Translate
from unseen.deep.methods.translators.warp import Warp


@register
class DirWarp(InvertibleDir):
    """DIR with a learned affine warp per domain, for shifts of angle, scale or position."""

    name = "dir-warp"

    def new_translator(self, setup: Setup) -> Translate:
        return Warp(len(setup.task.domains))
