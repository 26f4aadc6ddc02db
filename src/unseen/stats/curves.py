"""ROC and reliability curves, with an interval at each point."""

from dataclasses import dataclass

import numpy as np

from unseen.stats.estimates import mean_of
from unseen.stats.intervals import Interval, interval_of
from unseen.stats.metrics import Answers

_CUTS_PER_SIDE = 20
_BINS = 10


@dataclass(frozen=True)
class RocPoint:
    threshold: float
    sensitivity: Interval
    specificity: Interval


@dataclass(frozen=True)
class ReliabilityPoint:
    confidence: float
    correct: Interval
    images: int


def roc_curve(answers: Answers, of: int) -> list[RocPoint]:
    """One class against the rest, from the highest threshold down. Empty without both sides."""
    members = answers.labels == of
    if answers.probabilities is None or members.all() or not members.any():
        return []
    scores, groups = answers.probabilities[:, of], answers.groups
    levels = np.linspace(0, 1, _CUTS_PER_SIDE + 1)
    cuts = [np.quantile(scores[side], levels, method="nearest") for side in (members, ~members)]
    return [
        RocPoint(
            float(cut),
            interval_of(mean_of(scores[members] >= cut, groups[members])),
            interval_of(mean_of(scores[~members] < cut, groups[~members])),
        )
        for cut in np.unique(cuts)[::-1]
    ]


def reliability_curve(answers: Answers, positive: int | None = None) -> list[ReliabilityPoint]:
    """How often the label is right at each confidence; or `positive` true at each probability."""
    if answers.probabilities is None:
        return []
    stated, happened = answers.confidence, answers.correct
    if positive is not None:
        stated, happened = answers.probabilities[:, positive], answers.labels == positive
    bins = np.minimum((stated * _BINS).astype(int), _BINS - 1)
    return [
        ReliabilityPoint(
            float(stated[members].mean()),
            interval_of(mean_of(happened[members], answers.groups[members])),
            int(members.sum()),
        )
        for members in (bins == number for number in np.unique(bins))
    ]
