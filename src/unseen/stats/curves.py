"""ROC, reliability and referral curves."""

from dataclasses import dataclass

import numpy as np

from unseen.stats.estimates import mean_of
from unseen.stats.intervals import Interval, interval_of
from unseen.stats.metrics import Answers

_CUTS_PER_SIDE = 20
_BINS = 10
_REFERRAL_STEPS = 50
_FEWEST_ANSWERS = 10
_MOST_POINTS = 200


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


@dataclass(frozen=True)
class ReferralCurve:
    referred: list[float]
    error: list[float]
    """Among the images that are left, at each share referred."""
    chosen: tuple[float, float | None]
    """The share that the model did refer, and the error among its answers, if it gave any."""


def referral_curve(
    correct: np.ndarray, margin: np.ndarray, refer: np.ndarray, unfamiliar: np.ndarray
) -> ReferralCurve:
    """The images that the model refers go first, so its own choice lies on the curve."""
    kept_first = np.lexsort((-margin, unfamiliar, refer))
    images, answered = len(correct), int(np.sum(~refer))
    error = np.cumsum(~correct[kept_first]) / np.arange(1, images + 1)
    steps = np.linspace(min(_FEWEST_ANSWERS, images), images, _REFERRAL_STEPS).round()
    kept = np.unique([*steps, answered or images]).astype(int)[::-1]
    chosen = 1 - answered / images, float(error[answered - 1]) if answered else None
    return ReferralCurve((1 - kept / images).tolist(), error[kept - 1].tolist(), chosen)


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


def points_of(answers: Answers) -> list[list[float]]:
    """For some images of a number: the true one, the answer, and the ends of its interval."""
    assert answers.probabilities is not None
    every = np.column_stack([answers.labels, answers.predicted, answers.probabilities])
    return every[np.sort(np.random.default_rng(0).permutation(len(every))[:_MOST_POINTS])].tolist()
