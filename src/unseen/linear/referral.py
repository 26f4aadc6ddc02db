"""Which answers are too close to call, and should go to a person."""

import math
from dataclasses import dataclass

import numpy as np

from unseen.linear.calibration import Calibration

_MARGINS = np.append(-np.inf, np.arange(-20, 121) / 10)
"""The thresholds to choose from, in log-odds."""
_PRIOR_CALLS = 2
"""A class's error is pooled with this many calls at the error of all classes."""


@dataclass(frozen=True)
class Referral:
    errors: np.ndarray
    """For each called class and each margin, the error among the calls that reach that margin."""
    sites: int = 0
    """How many held-out sites it was fitted on. With none, it comes from cross-validation."""

    @classmethod
    def fit(
        cls,
        calibration: Calibration,
        logits: np.ndarray,
        labels: np.ndarray,
        sites: np.ndarray | None = None,
    ) -> "Referral":
        """`sites` has each image's site if its logits come from a model that did not see it."""
        pieces = []
        for rows in np.array_split(np.arange(len(labels)), logits.size // 2**22 + 1):
            probabilities = calibration.probabilities(logits[rows])
            called = calibration.decide(probabilities)
            # A head that never saw an image's class makes a mistake that the final one need not.
            counts = np.isfinite(logits[rows, labels[rows]]) & is_most_probable(
                probabilities, called
            )
            pieces.append(
                (called, calibration.margins(logits[rows]), called != labels[rows], counts)
            )
        called, margins, is_wrong, counts = map(np.concatenate, zip(*pieces, strict=True))
        return cls.of_calls(logits.shape[1], called, margins, is_wrong, counts, sites)

    @classmethod
    def of_calls(
        cls,
        classes: int,
        called: np.ndarray,
        margins: np.ndarray,
        is_wrong: np.ndarray,
        is_counted: np.ndarray,
        sites: np.ndarray | None,
    ) -> "Referral":
        weights, site_count = is_counted.astype(float), 0
        if sites is not None:
            _, codes, sizes = np.unique(sites, return_inverse=True, return_counts=True)
            # A large site says no more about the next site than a usual one does.
            weights, site_count = (
                weights * np.minimum(np.median(sizes) / sizes, 1)[codes],
                len(sizes),
            )
        calls, wrong = np.zeros((2, classes, len(_MARGINS)))
        reached = np.searchsorted(_MARGINS, margins, side="right") - 1
        np.add.at(calls, (called, reached), weights)
        np.add.at(wrong, (called, reached), weights * is_wrong)
        calls, wrong = (counts[:, ::-1].cumsum(1)[:, ::-1] for counts in (calls, wrong))
        # Half a mistake is added, so that a few calls without one do not support any low rate.
        pooled = (wrong.sum(0) + 0.5) / (calls.sum(0) + 1)
        errors = (wrong + _PRIOR_CALLS * pooled) / (calls + _PRIOR_CALLS)
        # Nothing speaks for a class beyond its clearest call, unless it was never called at all.
        errors[(calls == 0) & (calls[:, :1] > 0)] = 1
        return cls(errors.astype(np.float32), site_count)

    def thresholds(self, max_error: float) -> np.ndarray:
        """For each class, the least margin that is answered. It is infinite if none is.

        At the sources, many easy images make up for a few close calls. A new site has fewer easy
        ones, so no call is answered whose own chance of error is over twice `max_error`. Errors
        measured at held-out sites allow for some of that already, and then it is three times.
        """
        measured = np.where(self.errors <= max_error, _MARGINS, np.inf).min(1)
        return np.maximum(measured, margin_for((3 if self.sites else 2) * max_error))


def margin_for(chance_of_error: float) -> float:
    """The margin at which a calibrated choice among equal classes has this chance of error."""
    return math.log(1 / chance_of_error - 1) if chance_of_error < 1 else -math.inf


def is_most_probable(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return probabilities[np.arange(len(labels)), labels] >= probabilities.max(1)
