"""The acceptance test: what a site requires of a model, and whether its labels show that."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unseen.data.names import header_key, match_classes
from unseen.stats.acceptance import Tally
from unseen.stats.metrics import Answers
from unseen.support.errors import UserError, listing, unknown_name

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
ERROR = "error_among_answers"
Required = str | Iterable[str] | Mapping[str, float]
_METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", ERROR)
_BY_SPELLING = {header_key(name): name for name in _METRICS} | dict.fromkeys(
    ("error", "unreferrederror", "answerederror"), ERROR
)
_RECALL = re.compile(r"recall(?:[:._](.+)|\((.+)\)|\[(.+)\])", re.IGNORECASE)


@dataclass(frozen=True)
class Requirement:
    metric: str
    target: float
    """The most that is allowed for `ERROR`, and the least for any other metric."""
    code: int | None = None
    """The class that a recall is of, or the positive class."""


def requirements_of(
    required: Required, classes: Sequence[str], positive: int | None
) -> list[Requirement]:
    if isinstance(required, Mapping):
        required = [f"{metric}={target}" for metric, target in required.items()]
    texts = [required] if isinstance(required, str) else required
    return [_parsed(str(text), classes, positive) for text in texts]


def _parsed(text: str, classes: Sequence[str], positive: int | None) -> Requirement:
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        target = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        target = math.nan
    if not name or not 0 < target < 1:
        raise UserError(
            f"--require takes METRIC=X, such as accuracy=0.9, not {text!r}. X lies between 0 and "
            "1, since no number of labels can show that a model is never wrong."
        )
    name, sign = name.rstrip("<> "), name[-1]
    is_error = _BY_SPELLING.get(header_key(name)) == ERROR
    if sign == ("<", ">")[is_error]:
        side = "at most" if is_error else "at least"
        raise UserError(f"--require {name}={number} asks for {side} that. Leave out the {sign}.")
    if recall := _RECALL.fullmatch(name):
        wanted = next(filter(None, recall.groups()))
        if (code := match_classes(classes, [wanted])[0]) is None:
            raise unknown_name("class", wanted, classes)
        return Requirement(f"recall:{classes[code]}", target, code)
    if (metric := _BY_SPELLING.get(header_key(name))) is None:
        raise unknown_name("metric for --require", name, [*_METRICS, "recall:CLASS"])
    if metric in ("sensitivity", "specificity") and positive is None:
        or_name_it = "Name it with --positive, or require" if len(classes) == 2 else "Require"
        raise UserError(
            f"--require {metric} needs a positive class, and this model has none. {or_name_it} "
            f"a class's recall, as in --require recall:CLASS={number}. "
            f"The classes are {listing(classes)}."
        )
    return Requirement(metric, target, positive)


def acceptance(
    requirements: Sequence[Requirement], answers: Answers, refer: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """A model passes only if each requirement does, so more of them add no risk of a false pass."""
    tests = [_tested(each, answers, refer, classes) for each in requirements]
    decisions = {test["decision"] for test in tests}
    decision = next(word for word in (FAIL, UNDECIDED, PASS) if word in decisions)
    return {
        "decision": decision,
        "labels_needed": 0 if decision == FAIL else max(test["labels_needed"] for test in tests),
        "labels_counted": len(answers),
        "requirements": tests,
    }


def _tested(
    requirement: Requirement, answers: Answers, refer: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    metric, is_error = requirement.metric, requirement.metric == ERROR
    target = 1 - requirement.target if is_error else requirement.target
    counts, right = _counted(requirement, answers, refer)
    strata, missing, known_share = None, [], 1.0
    if metric == "balanced_accuracy":
        strata, present = answers.labels, set(answers.labels.tolist())
        missing = [name for code, name in enumerate(classes) if code not in present]
        known_share = len(present) / (len(present) + len(missing))

    # With no image to go by, suppose that the next label is of one, and that the model is right.
    rate, low, high = None, 0.0, 1.0
    growth, labels = Tally.expected(1, 1).growth_needed(target), len(answers) + 1
    if counts.any():
        tally = Tally.of(right[counts], answers.groups[counts], strata)
        # The recall of a class that has no images may be anything from 0 to 1.
        rate, low = tally.rate, known_share * tally.lower_bound()
        high = 1 - known_share * (1 - tally.upper_bound())
        if not missing:
            growth, labels = tally.growth_needed(target), len(answers)
    decision = PASS if low >= target else FAIL if high < target else UNDECIDED
    more = max(math.ceil(growth * labels) - len(answers), 1)
    if is_error:
        rate, low, high = None if rate is None else 1 - rate, 1 - high, 1 - low
    return {
        "metric": metric,
        "required": requirement.target,
        "measured": rate,
        "low": low,
        "high": high,
        "images": int(counts.sum()),
        "groups": len(np.unique(answers.groups[counts])),
        "missing_classes": missing,
        "decision": decision,
        "labels_needed": more if decision == UNDECIDED else 0,
    }


def _counted(
    requirement: Requirement, answers: Answers, refer: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which images the rate is over, and which of all the images count as right."""
    if requirement.metric in ("accuracy", "balanced_accuracy"):
        return np.ones(len(answers), bool), answers.correct
    if requirement.metric == ERROR:
        return ~refer, answers.correct
    if requirement.metric == "specificity":
        return answers.labels != requirement.code, answers.predicted != requirement.code
    return answers.labels == requirement.code, answers.correct
