"""Scores of a set of predictions. A score that the images cannot define is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import confusion_matrix, f1_score, recall_score, roc_auc_score

CALIBRATION_BINS = 15


def score(
    truth: np.ndarray,
    probabilities: np.ndarray,
    names: Sequence[str],
    positive: int | None = None,
    threshold: float | None = None,
) -> dict[str, Any]:
    """`truth` indexes `names`: the model's classes, then any that it does not know.

    With two classes, sensitivity and specificity are those of class `positive`, and `threshold`
    is on its probability. Otherwise they are means over the classes present.
    """
    known = probabilities.shape[1]
    predicted = probabilities.argmax(1)
    confusion = confusion_matrix(truth, predicted, labels=range(len(names)))[:, :known]
    classes: dict[str, dict[str, Any]] = {
        names[index]: _score_class(truth == index, predicted == index)
        | {"auroc": _auroc(truth == index, probabilities[:, index]) if index < known else None}
        for index in np.unique(truth)
    }

    def mean(key: str) -> float | None:
        values = [scores[key] for scores in classes.values() if scores[key] is not None]
        return float(np.mean(values)) if values else None

    scores: dict[str, Any] = {
        "images": len(truth),
        "accuracy": float(np.mean(predicted == truth)),
        "balanced_accuracy": mean("sensitivity"),
        "macro_f1": mean("f1"),
        "auroc": mean("auroc"),
        "sensitivity": mean("sensitivity"),
        "specificity": mean("specificity"),
        "calibration_error": calibration_error(probabilities.max(1), predicted == truth),
        "classes": classes,
        "confusion": confusion.tolist(),
    }
    if positive is not None:
        scores |= _rates(truth == positive, predicted == positive)
    if positive is not None and threshold is not None:
        called = probabilities[:, positive] >= threshold
        scores["at_threshold"] = _rates(truth == positive, called)
    return scores


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))


def _score_class(actual: np.ndarray, called: np.ndarray) -> dict[str, Any]:
    return {"images": int(actual.sum()), **_rates(actual, called), "f1": f1_score(actual, called)}


def _rates(actual: np.ndarray, called: np.ndarray) -> dict[str, float | None]:
    return {
        "sensitivity": recall_score(actual, called) if actual.any() else None,
        "specificity": None if actual.all() else recall_score(~actual, ~called),
    }


def _auroc(actual: np.ndarray, probability: np.ndarray) -> float | None:
    return None if actual.all() else float(roc_auc_score(actual, probability))
