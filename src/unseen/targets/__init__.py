"""What a model predicts. Each kind has one file, with all that differs from plain classes."""

from unseen.targets.classes import Target
from unseen.targets.grade import Grade
from unseen.targets.labels import LabelRule, Labels
from unseen.targets.number import Number, NumberRule

__all__ = ["TARGETS", "LabelRule", "NumberRule", "Target"]

TARGETS: dict[str, Target] = {each.name: each for each in (Target(), Labels(), Grade(), Number())}
