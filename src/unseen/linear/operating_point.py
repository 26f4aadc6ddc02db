"""Where a two-class model draws the line between its classes."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseen.data.names import name_key
from unseen.support.errors import UserError, unknown_name

_NEGATIVE_AND_POSITIVE = {
    "0": "1",
    name_key("-1"): "1",
    "false": "true",
    "negative": "positive",
    "neg": "pos",
    "no": "yes",
    name_key("-"): "+",
}
"""Pairs of class names that can be read in one way only."""


@dataclass(frozen=True)
class OperatingPoint:
    """What the user asked for. With neither rate, the labels favour no class."""

    positive: int | None = None
    """None where the user named no class, and the names do not say."""
    specificity: float | None = None
    sensitivity: float | None = None

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        positive: str | None = None,
        specificity: float | None = None,
        sensitivity: float | None = None,
    ) -> "OperatingPoint":
        rates = {"specificity": specificity, "sensitivity": sensitivity}
        given = [k for k, v in {"positive": positive, **rates}.items() if v is not None]
        if given and len(classes) != 2:
            raise UserError(
                f"--{given[0]} is for two classes, and there are {len(classes)}. Leave it out: "
                "each class's recall is given anyway."
            )
        if specificity is not None and sensitivity is not None:
            raise UserError("Give --specificity or --sensitivity: the one decides the other.")
        for name, rate in rates.items():
            if rate is not None and not 0 < rate < 1:
                raise UserError(f"--{name} is a share between 0 and 1, such as 0.9, not {rate:g}.")
        if positive is not None and positive not in classes:
            raise unknown_name("class", positive, classes)
        index = evident_positive(classes) if positive is None else classes.index(positive)
        if given and index is None:
            flags = " or ".join(f"--positive {shlex.quote(name)}" for name in classes)
            raise UserError(
                f"--{given[0]} needs to know which class you are looking for. Give {flags}."
            )
        return cls(index, specificity, sensitivity)

    @property
    def rate(self) -> float | None:
        return self.specificity or self.sensitivity

    @property
    def kept_class(self) -> int:
        """The class of whose images `rate` must be labelled rightly."""
        assert self.positive is not None
        return self.positive if self.sensitivity else 1 - self.positive

    def seen_from(self, positive: int | None) -> "OperatingPoint":
        """The same line between the classes, with this one as the positive."""
        if positive is None:
            return self
        if positive == self.positive:
            return OperatingPoint(positive, self.specificity, self.sensitivity)
        return OperatingPoint(positive, self.sensitivity, self.specificity)

    def as_asked(self) -> dict[str, float] | None:
        rates = {"specificity": self.specificity, "sensitivity": self.sensitivity}
        return {name: rate for name, rate in rates.items() if rate} or None

    def __str__(self) -> str:
        return f"{'sensitivity' if self.sensitivity else 'specificity'} {100 * (self.rate or 0):g}%"

    def threshold(self, scores: np.ndarray, labels: np.ndarray) -> float | None:
        """The probability of the second class, `scores`, from which to call it."""
        if self.rate is None:
            return fit_threshold(scores, labels == 1)
        if not np.any(labels == self.kept_class):
            raise UserError(f"There is no validation image on which to set {self}.")
        side = -1 if self.kept_class else 1
        ranked, everything = np.sort(side * scores[labels == self.kept_class]), side * scores
        # Counting one image more than there are, the rate holds on average for new ones too.
        last = ranked[min(math.ceil(self.rate * (len(ranked) + 1)), len(ranked)) - 1]
        beyond = everything[everything > last].min(initial=max(side, 0) + 1e-6)
        return float(side * (float(last) + float(beyond)) / 2)


def fit_threshold(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The cut with the highest sensitivity + specificity; of equals, the nearest to one half."""
    values = np.unique(scores)
    if positive.all() or not positive.any() or len(values) < 2:
        return None
    cuts = np.append((values[:-1] + values[1:]) / 2, 0.5)
    missed = np.searchsorted(np.sort(scores[positive]), cuts)
    cleared = np.searchsorted(np.sort(scores[~positive]), cuts)
    merit = cleared * positive.sum() - missed * (~positive).sum()  # in whole numbers, for ties
    best = cuts[merit == merit.max()]
    return float(best[np.abs(best - 0.5).argmin()])


def evident_positive(classes: Sequence[str]) -> int | None:
    """The positive class, where two names such as 0 and 1 can only mean one thing."""
    keys = list(map(name_key, classes))
    if len(keys) != 2:
        return None
    return next((at for at in (0, 1) if _NEGATIVE_AND_POSITIVE.get(keys[1 - at]) == keys[at]), None)


def positive_statement(classes: Sequence[str], point: OperatingPoint) -> str:
    assert point.positive is not None
    positive, negative = classes[point.positive], classes[1 - point.positive]
    return (
        f"The positive class is {positive!r}: sensitivity is the share of its images found, and "
        f"specificity that of {negative!r}."
    )
