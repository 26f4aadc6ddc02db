"""The operating point that a site asks of a finished model."""

from collections.abc import Sequence
from dataclasses import replace

from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.model.model import Model


def asked_point(
    model: Model,
    classes: Sequence[str],
    positive: str | int | None,
    specificity: float | None,
    sensitivity: float | None,
) -> OperatingPoint:
    """What is not asked for stays as the model has it."""
    model.target.require_classes(positive, specificity, sensitivity)
    own = model.rule.calibration.point
    if not model.target.has_classes:
        return own
    if positive is None and own.positive is not None:
        positive = classes[own.positive]
    named = None if positive is None else str(positive)
    asked = OperatingPoint.of(classes, named, specificity, sensitivity)
    return asked if asked.rate else own.seen_from(asked.positive)


def rule_at(rule: DecisionRule, point: OperatingPoint) -> DecisionRule:
    """Naming the other class as the positive one moves no threshold."""
    if point == rule.calibration.point.seen_from(point.positive):
        return replace(rule, calibration=replace(rule.calibration, point=point))
    return rule.at(point)
