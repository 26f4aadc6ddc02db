"""The types with which a method is written. See `docs/writing-a-method.md`."""

from unseen.deep.core import *  # noqa: F403
