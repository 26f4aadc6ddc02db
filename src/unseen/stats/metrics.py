"""The metrics. Each gives None where the images cannot define it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.stats.estimates import Estimate, average, mean_of, total
from unseen.support.errors import unknown_name
from unseen.support.tables import figure, percent, with_interval


@dataclass(frozen=True, eq=False)
class Answers:
    """What one model said of some images."""

    labels: np.ndarray
    predicted: np.ndarray
    groups: np.ndarray
    """Images with the same number are not independent."""
    probabilities: np.ndarray | None = None
    """A column for each class that `labels` and `predicted` number."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Answers":
        chances = None if self.probabilities is None else self.probabilities[rows]
        return type(self)(self.labels[rows], self.predicted[rows], self.groups[rows], chances)

    @classmethod
    def joined(cls, parts: Sequence["Answers"]) -> "Answers":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        whole = [column for column in columns if all(part is not None for part in column)]
        return type(parts[0])(*map(np.concatenate, whole))

    @property
    def correct(self) -> np.ndarray:
        return self.labels == self.predicted

    @property
    def confidence(self) -> np.ndarray:
        assert self.probabilities is not None
        return self.probabilities[np.arange(len(self)), self.predicted]

    @property
    def has_one_class(self) -> bool:
        return bool(np.all(self.labels == self.labels[0]))

    def counts(self, outputs: int) -> np.ndarray:
        """The images of each class."""
        return np.bincount(self.labels, minlength=outputs)

    def of_output(self, code: int) -> tuple["Answers", int]:
        """The arguments for a measure of one class, such as `recall`."""
        return self, code


Measure = Callable[[Answers], Estimate | None]


def units_of(groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """One site's independent units: its groups, or its images if the site is a single group."""
    return groups.astype(np.int64) if np.any(groups != groups[0]) else -1 - rows.astype(np.int64)


def accuracy(answers: Answers) -> Estimate:
    return mean_of(answers.correct, answers.groups)


def balanced_accuracy(answers: Answers) -> Estimate:
    """The mean recall of the classes that occur."""
    return mean_of(answers.correct, answers.groups, answers.labels)


def recall(answers: Answers, of: int) -> Estimate | None:
    members = answers.labels == of
    return accuracy(answers[members]) if members.any() else None


def precision(answers: Answers, of: int) -> Estimate | None:
    called = answers.predicted == of
    return accuracy(answers[called]) if called.any() else None


def specificity(answers: Answers, of: int) -> Estimate | None:
    rest = answers.labels != of  # Indexing `answers` would copy nearly all the probabilities.
    return mean_of(answers.predicted[rest] != of, answers.groups[rest]) if rest.any() else None


def f1(answers: Answers, of: int) -> Estimate:
    """A rising function of the share of hits among the images that are, or are called, `of`."""
    hits = accuracy(answers[(answers.labels == of) | (answers.predicted == of)])
    slope = 2 / (1 + hits.value) ** 2
    return replace(total([hits], slope), value=2 * hits.value / (1 + hits.value))


def macro_f1(answers: Answers) -> Estimate:
    """The mean F1 of the classes that occur."""
    return average([f1(answers, code) for code in np.unique(answers.labels)])


def class_auroc(answers: Answers, of: int) -> Estimate | None:
    """One class against the rest, with DeLong's variance."""
    members = answers.labels == of
    if answers.probabilities is None or members.all() or not members.any():
        return None
    if of >= answers.probabilities.shape[1]:  # a class that the model lacks
        return None
    scores, sides = answers.probabilities[:, of], []
    for side in (members, ~members):
        others = np.sort(scores[~side])
        below, up_to = others.searchsorted(scores[side]), others.searchsorted(scores[side], "right")
        beaten = (below + up_to) / (2 * len(others))  # A tie counts as half.
        sides.append(mean_of(beaten if side is members else 1 - beaten, answers.groups[side]))
    return replace(total(sides), value=sides[0].value)


def auroc(answers: Answers) -> Estimate | None:
    """The mean over the classes that occur. A two-class model has just one."""
    if answers.probabilities is None or answers.has_one_class:
        return None
    classes = [1] if answers.probabilities.shape[1] == 2 else np.unique(answers.labels)
    known = [found for code in classes if (found := class_auroc(answers, code))]
    return average(known) if known else None


@dataclass(frozen=True)
class Metric:
    name: str
    words: str
    measure: Measure
    needs_two_classes: bool = True
    """Whether a site of one class says nothing by it: any constant answer may be perfect there."""
    constant: Callable[[Sequence[Answers]], float] | None = None
    """The mean over these sites for the best answer that ignores the image."""
    bars: tuple[float, float] = (0.6, 0.75)
    """The scores below which a model is of no use, and errs enough for a verdict to say so."""
    is_error: bool = False
    """Whether it is in the target's own unit, and lower is better. Others are shown in percent."""

    def guessing(self, sites: Sequence[Answers], outputs: int) -> float:
        if self.constant:
            return self.constant(sites)
        return best_constant(self, np.array([site.counts(outputs) for site in sites]))[1]

    def shown(self, mean: float | None, *ends: float) -> str:
        """A score in a table, with the ends of its interval if they are given."""
        if not self.is_error or mean is None:
            return with_interval(mean, *ends) if ends else percent(mean)
        return figure(mean) + (f" [{', '.join(map(figure, ends))}]" if ends else "")

    @property
    def heading(self) -> str:
        return self.words[0].upper() + self.words[1:]

    @property
    def points(self) -> str:
        """The unit of a gain."""
        return (
            f"percent of the baseline's {self.words}"
            if self.is_error
            else f"points of {self.words}"
        )

    def where_telling(self, answers: Answers) -> Estimate | None:
        """As `measure`, but None where the images' one class would make it mislead."""
        return None if self.needs_two_classes and answers.has_one_class else self.measure(answers)


BALANCED_ACCURACY = Metric("balanced_accuracy", "balanced accuracy", balanced_accuracy)
ACCURACY = Metric("accuracy", "accuracy", accuracy, needs_two_classes=False)
MACRO_F1 = Metric("macro_f1", "macro-F1", macro_f1)
AUROC = Metric("auroc", "AUROC", auroc)
METRICS = {metric.name: metric for metric in (BALANCED_ACCURACY, ACCURACY, MACRO_F1, AUROC)}


def metric_named(name: str) -> Metric:
    if (metric := METRICS.get(name.lower().replace("-", "_"))) is None:
        raise unknown_name("metric", name, METRICS)
    return metric


def best_constant(metric: Metric, counts: np.ndarray) -> tuple[int, float]:
    """The class to give every image, and its mean score. `counts` are by site and class."""
    shares = counts / counts.sum(1, keepdims=True)
    of_each_class = (counts > 0) / np.count_nonzero(counts, axis=1, keepdims=True)
    scores = {
        ACCURACY: shares,
        BALANCED_ACCURACY: of_each_class,
        MACRO_F1: of_each_class * 2 * shares / (1 + shares),
        AUROC: np.full(counts.shape, 0.5),
    }[metric].mean(0)
    best = np.lexsort((-counts.sum(0), -scores.round(9)))[0]
    return int(best), float(scores[best])
