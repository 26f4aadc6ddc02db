"""The acceptance test: what a site requires of a model, and whether its labels show that."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unseen.data.names import header_key, match_classes
from unseen.stats.acceptance import Tally
from unseen.stats.intervals import at_these_sites
from unseen.stats.metrics import Answers, Metric
from unseen.support.errors import UserError, listing, unknown_name
from unseen.targets import TARGETS, Target

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
ERROR = "error_among_answers"
Required = str | Iterable[str] | Mapping[str, float]
_METRICS = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", ERROR)
_BY_SPELLING = {header_key(name): name for name in _METRICS} | dict.fromkeys(
    ("error", "unreferrederror", "answerederror"), ERROR
)
_FEWEST_GROUPS = 20
_LOOKS = 40
"""Bounds that come from a normal approximation are widened as for this many tests."""
_RECALL = re.compile(r"recall(?:[:._](.+)|\((.+)\)|\[(.+)\])", re.IGNORECASE)


@dataclass(frozen=True)
class Requirement:
    metric: str
    target: float
    """The most that is allowed for `ERROR`, and the least for any other metric."""
    code: int | None = None
    """The class that a recall is of, or the positive class."""
    score: Metric | None = None
    """For a metric that is no share of right answers, such as kappa or MAE."""

    def among(self, classes: Sequence[str], names: Sequence[str]) -> "Requirement":
        """With `code` numbering `names`, in place of the model's `classes`."""
        code = None if self.code is None else match_classes(names, [classes[self.code]])[0]
        return replace(self, code=code)


def requirements_of(
    required: Required,
    classes: Sequence[str],
    positive: int | None,
    kind: Target = TARGETS["class"],
) -> list[Requirement]:
    if isinstance(required, Mapping):
        required = [f"{metric}={target}" for metric, target in required.items()]
    texts = [required] if isinstance(required, str) else required
    return [_parsed(str(text), classes, positive, kind) for text in texts]


def _parsed(text: str, classes: Sequence[str], positive: int | None, kind: Target) -> Requirement:
    name, _, number = (part.strip() for part in text.rpartition("="))
    try:
        target = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        target = math.nan
    own = () if kind.name == "class" else (*kind.metrics, *kind.rates)
    known = {header_key(each.name): each for each in own if each.name not in _METRICS}
    score = known.get(header_key(name.rstrip("<> ")))
    if score and score.is_error and not 0 < target < math.inf:
        raise UserError(f"--require {score.name} takes a number above 0, not {number!r}.")
    if not name or not (0 < target < 1 or (score and score.is_error)):
        raise UserError(
            f"--require takes METRIC=X, such as accuracy=0.9, not {text!r}. X lies between 0 and "
            "1, since no number of labels can show that a model is never wrong."
        )
    name, sign = name.rstrip("<> "), name[-1]
    is_error = _BY_SPELLING.get(header_key(name)) == ERROR or bool(score and score.is_error)
    if sign == ("<", ">")[is_error]:
        side = "at most" if is_error else "at least"
        raise UserError(f"--require {name}={number} asks for {side} that. Leave out the {sign}.")
    if score:
        return Requirement(score.name, target, score=None if score in kind.rates else score)
    if kind.name != "number" and (recall := _RECALL.fullmatch(name)):
        wanted = next(filter(None, recall.groups()))
        if (code := match_classes(classes, [wanted])[0]) is None:
            raise unknown_name(kind.noun, wanted, classes)
        return Requirement(f"recall:{classes[code]}", target, code)
    rates = _METRICS if kind.has_classes else (ERROR,)
    if (metric := _BY_SPELLING.get(header_key(name))) not in rates or metric is None:
        recalls = [f"recall:{kind.noun.upper()}"] * (kind.name != "number")
        names = [*(each.name for each in known.values()), *rates, *recalls]
        raise unknown_name("metric for --require", name, names)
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
    tests = [
        _tested_score(each.score, each.target, answers)
        if each.score
        else _tested(each, answers, refer, classes)
        for each in requirements
    ]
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
    if metric.startswith("recall:") and requirement.code is not None:
        answers, code = answers.of_output(requirement.code)
        requirement = replace(requirement, code=code)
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


def _tested_score(metric: Metric, required: float, answers: Answers) -> dict[str, Any]:
    found, groups = (
        metric.measure(answers) if len(answers) else None,
        len(np.unique(answers.groups)),
    )
    measured = low = high = None
    decision, growth = UNDECIDED, max(_FEWEST_GROUPS / max(groups, 1), 1 if found else 2)
    if found:
        bounds = at_these_sites([{0: found}], comparisons=_LOOKS).within(*found.bounds)
        measured, low, high = bounds.mean, bounds.low, bounds.high
        if groups >= _FEWEST_GROUPS and not low <= required <= high:
            decision = PASS if (required < low) != metric.is_error else FAIL
        margin = high - measured if required > measured else measured - low
        # A score exactly on the requirement would never be decided, but the true one lies off it.
        growth = max(growth, (margin / max(abs(measured - required), margin / 6, 1e-12)) ** 2)
    more = max(math.ceil(growth * max(len(answers), 1)) - len(answers), 1)
    return {
        "metric": metric.name,
        "required": required,
        "measured": measured,
        "low": low,
        "high": high,
        "images": len(answers),
        "groups": groups,
        "missing_classes": [],
        "decision": decision,
        "labels_needed": more if decision == UNDECIDED else 0,
    }


def _counted(
    requirement: Requirement, answers: Answers, refer: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which images the rate is over, and which of all the images count as right."""
    if requirement.metric in ("accuracy", "balanced_accuracy", "coverage"):
        return np.ones(len(answers), bool), answers.correct
    if requirement.metric == ERROR:
        return ~refer, answers.correct
    if requirement.metric == "specificity":
        return answers.labels != requirement.code, answers.predicted != requirement.code
    return answers.labels == requirement.code, answers.correct
