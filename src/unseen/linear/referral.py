"""Which answers are too close to call, and should go to a person."""

from dataclasses import dataclass

import numpy as np

from unseen.linear.calibration import Calibration


@dataclass(frozen=True)
class Referral:
    """For each called class, the error among the answers that reach a margin."""

    margins: np.ndarray
    errors: np.ndarray
    """Classes by margins."""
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
        called = calibration.decide(calibration.probabilities(logits))
        found = calibration.margins(logits)
        margins = np.append(0, np.quantile(found, np.linspace(0, 1, 50)[1:]))
        cells = called, np.searchsorted(margins, found, side="right") - 1
        calls, wrong = np.zeros((2, logits.shape[1], len(margins)))
        np.add.at(calls, cells, 1)
        np.add.at(wrong, cells, called != labels)
        calls, wrong = (counts[:, ::-1].cumsum(1)[:, ::-1] for counts in (calls, wrong))
        errors = (wrong + 0.5) / (calls + 1)
        return cls(margins, errors, 0 if sites is None else len(np.unique(sites)))

    def thresholds(self, max_error: float) -> np.ndarray:
        """For each class, the least margin that is answered. It is infinite if none is."""
        return np.where(self.errors <= max_error, self.margins, np.inf).min(1)
