"""The decision rule at a new site: the first model's, moved as far as the labels justify."""

from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral

_CALIBRATION_IMAGES = 20
"""How many of the site's labels the first model's temperature and class shares are worth."""
_LEAST_FOR_REFERRAL = 100
_REFERRAL_IMAGES_A_CLASS = 20


def rule_at_site(
    first: DecisionRule, logits: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> DecisionRule:
    """From the cross-validated logits of the site's labelled images."""
    calibration, classes = calibration_at_site(first.calibration, logits, labels), logits.shape[1]
    if classes == 2:
        calibration = replace(calibration, patients=[len(set(groups[labels == c])) for c in (0, 1)])
    referral = first.referral
    if len(labels) >= labels_for_referral(classes):
        referral = Referral.fit(calibration, logits, labels)
    return replace(first, calibration=calibration, referral=referral)


def labels_for_referral(classes: int) -> int:
    """Fewer labels cannot measure the error of each class's clearest calls."""
    return max(_LEAST_FOR_REFERRAL, _REFERRAL_IMAGES_A_CLASS * classes)


def with_added_classes(first: DecisionRule) -> DecisionRule:
    """Without the parts that hold only for the first model's classes."""
    return replace(first, calibration=Calibration(0, first.calibration.temperature), referral=None)


def calibration_at_site(first: Calibration, logits: np.ndarray, labels: np.ndarray) -> Calibration:
    classes, weight = logits.shape[1], len(labels) / (len(labels) + _CALIBRATION_IMAGES)
    usual = _CALIBRATION_IMAGES * np.array(first.shares or [1 / classes] * classes)
    own = Calibration.fit(logits, labels, counts=np.bincount(labels, minlength=classes) + usual)
    fitted = replace(own, temperature=own.temperature**weight * first.temperature ** (1 - weight))
    if classes != 2:
        return fitted
    validation = np.stack([fitted.probabilities(logits)[:, 1], labels]).astype(np.float32)
    fitted = replace(fitted, validation=validation[:, np.lexsort(validation[::-1])])
    if not first.point.rate:
        return fitted.at(first.point)
    boundary = np.array([[0, _boundary(first, logits, labels)]])
    return replace(fitted, point=first.point, threshold=float(fitted.probabilities(boundary)[0, 1]))


def threshold_weight(point: OperatingPoint, images: int) -> float:
    """The weight of the site's own threshold, given this many images of the class to protect.

    It is one half with just enough images to expect one mistake among them at the rate asked for.
    """
    assert point.rate is not None
    return images / (images + point.rate / (1 - point.rate))


def _boundary(first: Calibration, logits: np.ndarray, labels: np.ndarray) -> float:
    """The difference of the two logits from which to call the second class."""
    point = first.point
    assert point.rate is not None
    carried = first.temperature * float(first.offsets[0] - first.offsets[1])
    scores = (logits[:, 1] - logits[:, 0])[labels == point.kept_class]
    if not len(scores):
        return carried
    level, scores = 1 - point.rate if point.kept_class else point.rate, np.sort(scores)
    # Weibull's positions count one image more than there are, so the rate holds for new images.
    own = np.quantile(scores, level, method="weibull")
    moved = carried + threshold_weight(point, len(scores)) * (own - carried)
    # However far away the sources' threshold is, it may not pull this one out of the 90% interval
    # of the site's quantile.
    fewest, most = bdtr(np.arange(len(scores) + 1), len(scores), level).searchsorted([0.05, 0.95])
    ends = np.r_[-np.inf, scores, np.inf]
    return float(np.clip(moved, ends[fewest], ends[most + 1]))
