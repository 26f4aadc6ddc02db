"""DIR's objective, and the maps between source domains that it is trained against."""

from unseen.deep.methods.translators.objective import Dir, InvertibleDir
from unseen.deep.methods.translators.translator import InvertibleTranslator, Translate, Translator

__all__ = ["Dir", "InvertibleDir", "InvertibleTranslator", "Translate", "Translator"]
