"""From a model's features and logits to its answers: the label, and whether to trust it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
    """For a number, the low and high ends of its interval."""
    labels: np.ndarray
    """A class's code, a row of flags for several labels, or a number."""
    confidence: np.ndarray
    """The probability of the label."""
    margin: np.ndarray
    """The log-odds of the label against all other classes, counted from the threshold."""
    unfamiliar: np.ndarray
    """All false if the rule has no input check."""
    refer: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Decisions"]) -> "Decisions":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: np.ndarray) -> "Decisions":
        return Decisions(*(column[rows] for column in vars(self).values()))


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
        unfamiliar = self.unfamiliar(features)
        is_clear = margin >= self.least_margins(logits.shape[1])[labels]
        refer = unfamiliar | ~is_clear | ~is_most_probable(probabilities, labels)
        return Decisions(probabilities, labels, confidence, margin, unfamiliar, refer)

    def unfamiliar(self, features: np.ndarray) -> np.ndarray:
        check = self.input_check
        return check.flags(features) if check else np.zeros(len(features), bool)

    def by_logits(self, logits: np.ndarray, unfamiliar: np.ndarray | None = None) -> Decisions:
        """Without the input check, which needs the features, or with its earlier result."""
        found = replace(self, input_check=None).apply(logits, logits)
        flags = found.unfamiliar if unfamiliar is None else unfamiliar
        return replace(found, unfamiliar=flags, refer=found.refer | flags)

    def logits(self, raw: Any, like: Callable[..., Any] = np.asarray) -> Any:
        """As a model gives them out. `like` makes an array of the kind of `raw`."""
        shift = self.calibration.logits(np.zeros(raw.shape[1]))
        return raw / self.calibration.temperature + like(shift)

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


@dataclass(frozen=True, kw_only=True)
class ScoreRule(DecisionRule):
    """For outputs that each stand alone. A straight line turns each logit into a score."""

    gain: np.ndarray
    offset: np.ndarray

    def scores(self, raw: Any, like: Callable[..., Any] = np.asarray) -> Any:
        return raw * like(self.gain) + like(self.offset)

    def logits(self, raw: Any, like: Callable[..., Any] = np.asarray) -> Any:
        return self.scores(raw, like)

    def apply(self, features: np.ndarray, logits: np.ndarray) -> Decisions:
        with np.errstate(invalid="ignore"):
            chances, labels, confidence, margin, is_clear = self.read(self.scores(logits))
        unfamiliar = self.unfamiliar(features)
        return Decisions(chances, labels, confidence, margin, unfamiliar, unfamiliar | ~is_clear)

    def read(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        """The first four fields of `Decisions`, and which answers need no person."""
        raise NotImplementedError

    def nodes(self, add: Callable[..., str], scores: str) -> tuple[str, dict[str, list[int]]]:
        """`read` in ONNX operators: the name of its last result, and the outputs' row shapes."""
        raise NotImplementedError


def require_max_error(max_error: float) -> None:
    if not 0 < max_error <= 1:
        raise UserError(
            f"--max-error is a share above 0 and at most 1, such as 0.1, not {max_error:g}."
        )
