"""Base classes for DIR with a translator of your own."""

from unseen.deep.methods.translators import *  # noqa: F403
