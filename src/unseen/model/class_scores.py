"""What `evaluate` says of a classifier, as plain values. What the images cannot define is None."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from unseen.linear.decision import Decisions
from unseen.linear.operating_point import OperatingPoint, positive_statement
from unseen.model.model import Model
from unseen.model.requirements import ERROR, Requirement, acceptance
from unseen.model.true_classes import RENAME
from unseen.stats import metrics
from unseen.stats.curves import referral_curve, reliability_curve, roc_curve
from unseen.stats.estimates import Estimate, mean_of, total
from unseen.stats.intervals import interval_of
from unseen.stats.metrics import METRICS, Answers, Metric, best_constant
from unseen.support.errors import listing
from unseen.support.tables import roughly

CALIBRATION_BINS = 15
_MOST_HELD = 32
MOST_CURVES = 20
OF_A_CLASS = {
    "sensitivity": metrics.recall,
    "specificity": metrics.specificity,
    "precision": metrics.precision,
    "f1": metrics.f1,
    "auroc": metrics.class_auroc,
}


@dataclass(frozen=True)
class ClassScorer:
    """One model's answers to labelled images. `members` are positions among those images."""

    model: Model
    names: list[str]
    """The model's classes, then any that it does not know."""
    answers: Answers
    decisions: Decisions

    @classmethod
    def of(
        cls,
        model: Model,
        names: list[str],
        truth: np.ndarray,
        decisions: Decisions,
        units: np.ndarray,
    ) -> Self:
        answers = model.target.answers(truth, decisions.labels, units, decisions.probabilities)
        return cls(model, names, answers, decisions)

    @property
    def _point(self) -> OperatingPoint:
        return self.model.rule.calibration.point

    def scores(self, members: np.ndarray) -> dict[str, Any]:
        some = self.answers[members]
        positive, threshold = self._point.positive, self.model.rule.calibration.threshold
        found, referral = score(some, self.names, positive), with_intervals(self.referral(members))
        found |= referral | {"intervals": found["intervals"] | referral["intervals"]}
        if positive is not None and threshold is not None:
            called = self.decisions.probabilities[members, 1].astype(float) >= threshold
            cut = replace(some, predicted=called.astype(int))
            rates = {key: OF_A_CLASS[key](cut, positive) for key in ("sensitivity", "specificity")}
            found["at_threshold"] = with_intervals(rates)
        return found

    def referral(self, members: np.ndarray) -> dict[str, Estimate | None]:
        refer, groups = self.decisions.refer[members], self.answers.groups[members]
        wrong = ~self.answers.correct[members][~refer]
        error = mean_of(wrong, groups[~refer]) if len(wrong) else None
        return {"referred": mean_of(refer, groups), ERROR: error}

    def referral_curves(self, by_domain: dict[str, np.ndarray]) -> dict[str, Any]:
        found = self.decisions
        columns = self.answers.correct, found.margin, found.refer, found.unfamiliar
        return {
            name: asdict(referral_curve(*(column[members] for column in columns)))
            for name, members in list(by_domain.items())[:MOST_CURVES]
        }

    def overall(self, by_domain: dict[str, np.ndarray], metric: Metric) -> dict[str, Any]:
        answers, names, known = self.answers, self.names, len(self.model.classes)
        positive = self._point.positive
        threshold = None if positive is None else self.model.rule.calibration.threshold
        counts = np.bincount(answers.labels, minlength=len(names))
        constant, constant_score = best_constant(metric, counts[None])
        codes = range(known)[:MOST_CURVES] if positive is None else [positive]
        curves = {names[code]: roc_curve(answers, code) for code in codes}
        return {
            "model_classes": names[:known],
            "unknown_classes": dict(zip(names[known:], counts[known:].tolist(), strict=True)),
            "positive": None if positive is None else names[positive],
            "threshold": 1 - threshold if positive == 0 and threshold is not None else threshold,
            "operating_point": self._point.as_asked(),
            "roc": {name: list(map(asdict, curve)) for name, curve in curves.items() if curve},
            "reliability": list(map(asdict, reliability_curve(answers, positive))),
            "referral": self.referral_curves(by_domain),
            "constant": {"label": names[constant], metric.name: constant_score},
        }

    def acceptance(
        self, requirements: Sequence[Requirement], members: np.ndarray, groups: np.ndarray
    ) -> dict[str, Any]:
        """Unlike an interval, the test never takes a site's only group for independent images."""
        evidence = replace(self.answers, groups=groups)[members]
        known = self.model.classes if self.model.about.target == "class" else self.names
        tested = [each.among(self.model.classes, known) for each in requirements]
        return acceptance(tested, evidence, self.decisions.refer[members], known)

    def statements(self, found: dict[str, Any]) -> Iterator[str]:
        point, metric, constant = self._point, METRICS[found["metric"]], found["constant"]
        if point.positive is not None:
            yield positive_statement(self.model.classes, point)
        if point.rate:
            yield f"It is called from a threshold, {found['threshold']:.3f}, that aims at {point}."
        yield (
            f"Always answering {constant['label']} would score {roughly(constant[metric.name])} "
            f"in {metric.words}."
        )

    def warnings(self, found: dict[str, Any]) -> Iterator[str]:
        if unknown := found["unknown_classes"]:
            yield f"The model has no class {listing(unknown)}: those count as mistakes. {RENAME}"
        if len(found["classes"]) == 1:
            yield "All the images are of one class, so nothing shows that classes are told apart."
        if missed := [name for name, each in found["classes"].items() if each["recall"] < 0.5]:
            yield f"The model misses most images of {listing(missed)}."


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
        found = {key: measure(answers, code) for key, measure in OF_A_CLASS.items()}
        found["recall"] = found["sensitivity"]
        classes[names[code]] = {"images": int(confusion[code].sum()), **with_intervals(found)}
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
            estimates[key] = OF_A_CLASS[key](answers, positive)
    return {
        "images": len(answers),
        **with_intervals(estimates),
        "calibration_error": calibration_error(answers.confidence, answers.correct),
        "classes": classes,
        "confusion": confusion.tolist(),
    }


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(correct))


def with_intervals(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    found = {key: each and interval_of(each) for key, each in estimates.items()}
    return {
        **{key: each and each.mean for key, each in found.items()},
        "intervals": {key: each and [each.low, each.high] for key, each in found.items()},
    }
