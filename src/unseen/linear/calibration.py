"""Turning a model's logits into probabilities and labels, as fitted on source images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from unseen.linear.operating_point import OperatingPoint
from unseen.support.errors import UserError
from unseen.support.tables import counted

_COLDEST, _HOTTEST = 0.05, 100.0
_UNEQUAL = 1.5
"""From this ratio of the largest class to the smallest, probabilities allow for their shares."""
_MOST_LOGITS = 2_000_000
"""Only two numbers are fitted, so a sample of this many logits is as good as all of them."""
_SMALLEST_PROBABILITY = 1e-30
_DOUBT = 0.05
"""The chance that a rate is below the bound given for it."""


@dataclass(frozen=True)
class Scored:
    """Images that a fit did not train on, with a row for each."""

    rows: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    sites: np.ndarray | None
    """Each image's site, if its logits come from a fit that did not see that site."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return replace(self, **{k: v[chosen] for k, v in vars(self).items() if v is not None})

    def joined(self, other: Self) -> Self:
        both = {k: [v, getattr(other, k)] for k, v in vars(self).items() if v is not None}
        return replace(self, **{name: np.concatenate(pair) for name, pair in both.items()})


@dataclass(frozen=True)
class Calibration:
    images: int = 0
    """How many images it was fitted on."""
    temperature: float = 1.0
    threshold: float | None = None
    """With two classes: the probability from which to call the second. It decides the label only
    if `point` has a rate."""
    shares: list[float] | None = None
    """The shares of the classes for which the probabilities hold, unless they are equal."""
    shift: list[float] | None = None
    """What is added to the logits for those shares."""
    point: OperatingPoint = field(default_factory=OperatingPoint)
    validation: np.ndarray | None = None
    """With two classes: the images' probabilities of the second, in rising order, over their
    labels."""
    patients: list[int] | None = None
    """With two classes and groups: from how many groups each class's images came."""

    @classmethod
    def fit(
        cls,
        logits: np.ndarray,
        labels: np.ndarray,
        point: OperatingPoint | None = None,
        counts: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Calibration":
        """From the logits of images that the model did not train on.

        `counts` give the classes' shares in use; by default, those of `labels`.
        """
        if counts is None:
            counts = np.bincount(labels, minlength=logits.shape[1])
        counts = counts.clip(1)
        sample = _sample(len(labels), _MOST_LOGITS // logits.shape[1])
        sampled = _finite(logits[sample]), labels[sample]
        fitted = cls(len(labels), fit_temperature(*sampled))
        if counts.max() >= _UNEQUAL * counts.min():
            shares = counts / counts.sum()
            temperature, shift = fit_for_shares(*sampled, shares, fitted.temperature)
            fitted = replace(fitted, temperature=temperature, shares=shares.tolist(), shift=shift)
        if logits.shape[1] != 2:
            return fitted
        second = fitted.probabilities(logits)[:, 1]
        validation = np.stack([second, labels]).astype(np.float32)[:, np.lexsort((labels, second))]
        if groups is not None:
            fitted = replace(fitted, patients=[len(set(groups[labels == code])) for code in (0, 1)])
        return replace(fitted, validation=validation).at(point or OperatingPoint())

    def at(self, point: OperatingPoint) -> "Calibration":
        """With another operating point, which is set on the same images."""
        if self.validation is not None:
            threshold = point.threshold(*self.validation.astype(float))
            return replace(self, point=point, threshold=threshold)
        if point.rate:
            raise UserError(
                f"This model keeps no validation scores on which to set {point}. Train it again "
                "with that flag, or read the rates at other thresholds from `roc` in --json."
            )
        return replace(self, point=point)

    def promise(self, classes: Sequence[str]) -> str:
        """What the labels show of the operating point's rate, and how many more it needs."""
        from scipy.special import betaincinv

        aim = f"The threshold aims at {self.point}"
        if not self.point.rate or self.validation is None:
            return f"{aim}, but the model keeps no labels that show it."
        kept = self.point.kept_class
        second = self.validation[0, self.validation[1] == kept]
        count = self.patients[kept] if self.patients else len(second)
        right = count * np.sum(self.decide(np.stack([1 - second, second], 1)) == kept) / len(second)
        least = betaincinv(right, count - right + 1, _DOUBT) if right else 0
        noun = "image" if count == len(second) else "group"
        basis = f"{counted(count, noun)} labelled {classes[kept]!r}"
        shown = f"at least {math.floor(100 * least)}% at the training sites"
        # With fewer, even a threshold that misses none of them cannot show the rate.
        needed = math.ceil(math.log(_DOUBT, self.point.rate))
        if count < needed:
            return (
                f"{aim}, which {basis} cannot support: that shows {shown}. Label "
                f"{needed - count:,} more, or ask for a lower rate."
            )
        return f"{aim}. The {basis} show {shown}. A new site may give another rate."

    def validation_logits(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Logits that give the probabilities in `validation`, and their labels."""
        if self.validation is None:
            return None
        second, labels = self.validation.astype(float)
        logs = np.log(np.stack([1 - second, second], 1).clip(_SMALLEST_PROBABILITY))
        return (logs - np.array(self.shift or 0.0)) * self.temperature, labels.astype(int)

    def logits(self, raw: np.ndarray) -> np.ndarray:
        """As a model gives them out. They have the shift only under an operating point."""
        scaled = raw / self.temperature
        return (
            scaled + np.array(self.shift, raw.dtype) if self.point.rate and self.shift else scaled
        )

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        scaled = np.asarray(logits, float) / self.temperature + np.array(self.shift or 0.0)
        return np.exp(_log_softmax(scaled)).astype(np.float32)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each image's class. A rare one is called as readily as others, though less surely."""
        if self.point.rate:
            return (probabilities[:, 1].astype(float) >= self.threshold).astype(np.int64)
        return (probabilities / np.exp(self.shift or 0.0)).argmax(1)

    @property
    def offsets(self) -> np.ndarray:
        """What to add to logits / temperature, so that the largest is the label."""
        if not self.point.rate or self.threshold is None:
            return np.zeros(1)
        odds = np.clip([1 - self.threshold, self.threshold], _SMALLEST_PROBABILITY, None)
        return np.array(self.shift or 0.0) - np.log(odds)

    def margins(self, logits: np.ndarray) -> np.ndarray:
        """The log-odds of each label against all other classes, counted from the threshold."""
        scores = np.sort(np.asarray(logits, float) / self.temperature + self.offsets, axis=1)
        return scores[:, -1] - scores[:, -2] + _log_softmax(scores[:, :-1])[:, -1]


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the least cross-entropy.

    As in Platt scaling, n images are taken to hide about one more mistake. Otherwise a small
    validation set without any would drive every confidence to 1.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and prediction does without

    equal = np.full(logits.shape[1], 1 / logits.shape[1])

    def loss(log_temperature: float) -> float:
        return _cross_entropy(logits / math.exp(log_temperature), labels, equal).mean()

    # A discriminant of tight classes has logits in the thousands.
    hottest = _HOTTEST * max(1.0, logits.std(1).mean())
    return math.exp(minimize_scalar(loss, bounds=np.log([_COLDEST, hottest]), method="bounded").x)


def fit_for_shares(
    logits: np.ndarray, labels: np.ndarray, shares: np.ndarray, start: float
) -> tuple[float, list[float]]:
    """A temperature, and a multiple of the log shares to add, with the least cross-entropy.

    A model that trained on equal classes needs the log shares once, and one that saw them as they
    come needs none. Where the images cannot tell, it is once.
    """
    from scipy.optimize import minimize

    prior = np.log(shares) - np.log(shares).mean()
    weights = shares[labels] / np.bincount(labels)[labels]

    def loss(values: np.ndarray) -> float:
        scaled = logits / (start * math.exp(values[0])) + values[1] * prior
        mean = np.average(_cross_entropy(scaled, labels, shares), weights=weights)
        return mean + (values[1] - 1) ** 2 / (2 * len(labels))

    warmer, multiple = minimize(loss, [0, 1], bounds=[(-5, 5), (-1, 3)], tol=1e-10).x
    return start * math.exp(warmer), (multiple * prior).tolist()


def _cross_entropy(logits: np.ndarray, labels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of each image, with its label smoothed by 1 / (n + 2) towards `shares`."""
    logs, smoothing = _log_softmax(logits), 1 / (len(labels) + 2)
    return -(1 - smoothing) * logs[np.arange(len(labels)), labels] - smoothing * (logs @ shares)


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    lowered = logits - logits.max(1, keepdims=True)
    return lowered - np.log(np.exp(lowered).sum(1, keepdims=True))


def _finite(logits: np.ndarray) -> np.ndarray:
    """A class that a fold's head never saw has no logit, so it gets the image's lowest."""
    known = np.isfinite(logits)
    lowest = np.where(known, logits, np.inf).min(1, keepdims=True)
    return np.where(known, logits, lowest).astype(float)


def _sample(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
