"""From a model's features and logits to its answers: the label, and whether to trust it."""

from dataclasses import dataclass, replace

import numpy as np

from unseen.linear.calibration import Calibration
from unseen.linear.input_check import InputCheck
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral, is_most_probable, margin_for
from unseen.support.errors import UserError

DEFAULT_MAX_ERROR = 0.1


@dataclass(frozen=True)
class Decisions:
    """One row for each image."""

    probabilities: np.ndarray
    labels: np.ndarray
    confidence: np.ndarray
    """The probability of the label."""
    margin: np.ndarray
    """The log-odds of the label against all other classes, counted from the threshold."""
    unfamiliar: np.ndarray
    """All false if the rule has no input check."""
    refer: np.ndarray


@dataclass(frozen=True)
class DecisionRule:
    calibration: Calibration
    input_check: InputCheck | None = None
    referral: Referral | None = None
    max_error: float = DEFAULT_MAX_ERROR
    """The error rate that is allowed among the answers that are not referred."""

    def __post_init__(self) -> None:
        require_max_error(self.max_error)

    def apply(self, features: np.ndarray, logits: np.ndarray) -> Decisions:
        """A row of NaN, as an unreadable image has, is referred."""
        probabilities = self.calibration.probabilities(logits)
        labels, margin = self.calibration.decide(probabilities), self.calibration.margins(logits)
        confidence = probabilities[np.arange(len(labels)), labels]
        check = self.input_check
        unfamiliar = check.flags(features) if check else np.zeros(len(labels), bool)
        is_clear = margin >= self.least_margins(logits.shape[1])[labels]
        refer = unfamiliar | ~is_clear | ~is_most_probable(probabilities, labels)
        return Decisions(probabilities, labels, confidence, margin, unfamiliar, refer)

    def least_margins(self, classes: int) -> np.ndarray:
        """For each class, the margin from which a call is answered."""
        if self.referral:
            return self.referral.thresholds(self.max_error)
        # With no record of its errors, the model's own odds must allow for no more than asked.
        return np.full(classes, margin_for(self.max_error))

    def at(self, point: OperatingPoint) -> "DecisionRule":
        """With another operating point, and referral margins measured from its threshold."""
        calibration, referral = self.calibration.at(point), self.referral
        if referral and np.any(calibration.offsets != self.calibration.offsets):
            scores = calibration.validation_logits()
            referral = scores and Referral.fit(calibration, *scores)
        return replace(self, calibration=calibration, referral=referral)


def require_max_error(max_error: float) -> None:
    if not 0 < max_error <= 1:
        raise UserError(
            f"--max-error is a share above 0 and at most 1, such as 0.1, not {max_error:g}."
        )
