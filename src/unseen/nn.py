"""POEM and DIR's translators for a training loop of your own. The losses are in `unseen.losses`."""

from unseen.deep.nn.poem import Poem
from unseen.deep.nn.translators import fit_translator

__all__ = ["Poem", "fit_translator"]
