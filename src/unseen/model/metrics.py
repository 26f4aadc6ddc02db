"""Scores of a set of predictions, as plain values. One that the images cannot define is None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unseen.stats import metrics
from unseen.stats.estimates import Estimate, mean_of, total
from unseen.stats.intervals import interval_of
from unseen.stats.metrics import METRICS, Answers

CALIBRATION_BINS = 15
_MOST_HELD = 32
_OF_A_CLASS = {
    "sensitivity": metrics.recall,
    "specificity": metrics.specificity,
    "precision": metrics.precision,
    "f1": metrics.f1,
    "auroc": metrics.class_auroc,
}


class _RunningMean:
    """A class's estimate can be as long as the data, so thousands cannot all be held."""

    def __init__(self) -> None:
        self._held: list[Estimate] = []
        self._count = 0

    def add(self, estimate: Estimate | None) -> None:
        if len(self._held) >= _MOST_HELD:
            self._held = [total(self._held)]
        if estimate:
            self._held.append(estimate)
            self._count += 1

    def result(self) -> Estimate | None:
        return total(self._held, 1 / self._count) if self._count else None


def score(answers: Answers, names: Sequence[str], positive: int | None = None) -> dict[str, Any]:
    """The labels index `names`: the model's classes, then any that it does not know.

    With two classes, sensitivity and specificity are those of class `positive`, and None without
    one. With more, they are means over the classes present.
    """
    assert answers.probabilities is not None
    confusion = np.zeros((len(names), answers.probabilities.shape[1]), int)
    np.add.at(confusion, (answers.labels, answers.predicted), 1)
    classes = {}
    means = {key: _RunningMean() for key in ("sensitivity", "specificity", "auroc")}
    for code in np.unique(answers.labels):
        found = {key: measure(answers, code) for key, measure in _OF_A_CLASS.items()}
        found["recall"] = found["sensitivity"]
        classes[names[code]] = {"images": int(confusion[code].sum()), **_with_intervals(found)}
        for key, mean in means.items():
            mean.add(found[key])
    has_many = answers.probabilities.shape[1] > 2
    estimates = {
        name: means[name].result() if name in means and has_many else metric.measure(answers)
        for name, metric in METRICS.items()
    }
    for key in ("sensitivity", "specificity"):
        if positive is None:
            estimates[key] = means[key].result() if has_many else None
        else:
            estimates[key] = _OF_A_CLASS[key](answers, positive)
    return {
        "images": len(answers),
        **_with_intervals(estimates),
        "calibration_error": calibration_error(answers.confidence, answers.correct),
        "classes": classes,
        "confusion": confusion.tolist(),
    }


def rates(answers: Answers, positive: int) -> dict[str, Any]:
    keys = ("sensitivity", "specificity")
    return _with_intervals({key: _OF_A_CLASS[key](answers, positive) for key in keys})


def referral_scores(answers: Answers, refer: np.ndarray) -> dict[str, Any]:
    answered = answers[~refer]
    error = mean_of(~answered.correct, answered.groups) if len(answered) else None
    referred = mean_of(refer, answers.groups)
    return _with_intervals({"referred": referred, "error_among_answers": error})


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))


def _with_intervals(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    found = {key: each and interval_of(each) for key, each in estimates.items()}
    return {
        **{key: each and each.mean for key, each in found.items()},
        "intervals": {key: each and [each.low, each.high] for key, each in found.items()},
    }
