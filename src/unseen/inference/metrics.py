"""Scores of a set of predictions, as plain values. One that the images cannot define is None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unseen.stats import metrics
from unseen.stats.estimates import Estimate, average
from unseen.stats.intervals import interval_of
from unseen.stats.metrics import METRICS, Answers

CALIBRATION_BINS = 15
_OF_A_CLASS = {
    "sensitivity": metrics.recall,
    "specificity": metrics.specificity,
    "precision": metrics.precision,
    "f1": metrics.f1,
    "auroc": metrics.class_auroc,
}


def score(answers: Answers, names: Sequence[str], positive: int | None = None) -> dict[str, Any]:
    """The labels index `names`: the model's classes, then any that it does not know.

    With two classes, sensitivity and specificity are those of class `positive`. Otherwise they
    are means over the classes present.
    """
    assert answers.probabilities is not None
    confusion = np.zeros((len(names), answers.probabilities.shape[1]), int)
    np.add.at(confusion, (answers.labels, answers.predicted), 1)
    classes = {
        code: {key: measure(answers, code) for key, measure in _OF_A_CLASS.items()}
        for code in np.unique(answers.labels)
    }
    estimates = {name: metric.measure(answers) for name, metric in METRICS.items()}
    for key in ("sensitivity", "specificity"):
        if positive is None:
            known = [found for each in classes.values() if (found := each[key])]
            estimates[key] = average(known) if known else None
        else:
            estimates[key] = _OF_A_CLASS[key](answers, positive)
    return {
        "images": len(answers),
        **_with_intervals(estimates),
        "calibration_error": calibration_error(answers.confidence, answers.correct),
        "classes": {
            names[code]: {"images": int(confusion[code].sum()), **_with_intervals(each)}
            for code, each in classes.items()
        },
        "confusion": confusion.tolist(),
    }


def rates(answers: Answers, positive: int) -> dict[str, Any]:
    keys = ("sensitivity", "specificity")
    return _with_intervals({key: _OF_A_CLASS[key](answers, positive) for key in keys})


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
