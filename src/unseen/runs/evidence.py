"""Scores on images that a fit did not train on, and what a model says about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.linear.decision import DecisionRule, Decisions
from unseen.linear.layers import Linear
from unseen.linear.operating_point import OperatingPoint
from unseen.model.about import Performance, Range
from unseen.model.model import Model
from unseen.runs.labelled import recode
from unseen.stats.cautions import leaks
from unseen.stats.estimates import Estimate
from unseen.stats.intervals import ASSUMED_LUCK, LUCK_OF_A_HEAD, interval_of
from unseen.stats.metrics import (
    ACCURACY,
    Answers,
    accuracy,
    balanced_accuracy,
    precision,
    recall,
    units_of,
)
from unseen.stats.shortcut import Shortcut, shortcut_of
from unseen.stats.site_scores import SiteScores
from unseen.stats.verdict import Verdict, judge

VALIDATION = "Its training sites"
NEW_SITES = "Sites it had not seen"
TEST = "Test set"


@dataclass(frozen=True)
class Scores:
    """A row for each image."""

    rows: np.ndarray
    logits: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    sites: np.ndarray | None
    """Each image's site, if its logits come from a fit that did not see that site."""

    @classmethod
    def of(
        cls, data: Dataset, classes: Sequence[str], rows: np.ndarray, logits: np.ndarray
    ) -> "Scores":
        return cls(rows, logits, recode(data.label, rows, classes), groups_of(data)[rows], None)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray) -> "Scores":
        return replace(self, **{k: v[chosen] for k, v in vars(self).items() if v is not None})

    def joined(self, other: "Scores") -> "Scores":
        both = {k: [v, getattr(other, k)] for k, v in vars(self).items() if v is not None}
        return replace(self, **{name: np.concatenate(pair) for name, pair in both.items()})

    def judged_by(self, rule: DecisionRule) -> tuple[Answers, np.ndarray]:
        """The answers, and which of them are referred as too close to call."""
        found = by_logits(rule, self.logits)
        units = units_of(self.groups, self.rows)
        return Answers(self.labels, found.labels, units, found.probabilities), found.refer


def groups_of(data: Dataset) -> np.ndarray:
    """Without groups, each image has its own."""
    return np.arange(len(data)) if data.group is None else data.group.codes


def by_logits(rule: DecisionRule, logits: np.ndarray) -> Decisions:
    """The rule's decisions without its input check, which needs the features."""
    return replace(rule, input_check=None).apply(logits, logits)


def shortcut_in(data: Dataset, scores: Scores | None) -> Shortcut | None:
    """How far these scores follow the site, if the data's classes do."""
    if not scores:
        return None
    cells = data.domain.codes[scores.rows], data.label.codes[scores.rows]
    right = scores.logits.argmax(1) == scores.labels
    return shortcut_of(data.counts(), (data.domains, data.classes), cells, scores.logits, right)


def performance(
    title: str, classes: Sequence[str], answers: Answers, refer: np.ndarray
) -> Performance:
    codes = np.unique(answers.labels).tolist()

    def by_class(measure: Callable[[Answers, int], Estimate | None]) -> dict[str, Range]:
        found = {classes[code]: measure(answers, code) for code in codes}
        return {name: astuple(interval_of(each)) for name, each in found.items() if each}

    wrong = ~answers.correct[~refer]
    return Performance(
        title=title,
        accuracy=astuple(interval_of(accuracy(answers))),
        balanced_accuracy=astuple(interval_of(balanced_accuracy(answers))),
        images={classes[code]: int(np.sum(answers.labels == code)) for code in codes},
        recalls=by_class(recall),
        precisions=by_class(precision),
        referred=float(refer.mean()),
        error_among_answers=float(wrong.mean()) if len(wrong) else None,
    )


def with_performance(model: Model, found: Performance, verdict: Verdict | None = None) -> Model:
    """It takes the place of any earlier scores on the same kind of images. New sites come first."""
    by_title = {each.title: each for each in (*model.about.performance, found)}
    tests = sorted(by_title.values(), key=lambda t: (t.title == VALIDATION, t.title == TEST))
    changes = {"performance": tests, "verdict": verdict or model.about.verdict}
    return replace(model, about=model.about.model_copy(update=changes))


def with_new_sites(
    model: Model,
    classes: Sequence[str],
    sites: Mapping[str, Sequence[tuple[Answers, np.ndarray]]],
    leaked: np.ndarray,
) -> Model:
    """The model with the verdict of these held-out sites' answers and referrals, one for a seed.

    `classes` names the answers' classes, which may be more than the model's. `leaked` counts
    the images, those with a copy at another site, and those whose group is at another site too.
    """
    point: OperatingPoint = model.rule.calibration.point
    positive = None if point.positive is None else classes.index(model.classes[point.positive])
    answers = {site: dict(enumerate(each for each, _ in seeds)) for site, seeds in sites.items()}
    luck = LUCK_OF_A_HEAD if isinstance(model.head, Linear) else ASSUMED_LUCK
    scores, cautions = SiteScores(answers, classes, luck), leaks(*leaked.tolist())
    verdict = judge(scores, positive, point.sensitivity, point.specificity, cautions)
    first, refer = zip(*(seeds[0] for seeds in sites.values()), strict=True)
    # As in the verdict and the report, each site counts equally.
    found = replace(
        performance(NEW_SITES, classes, Answers.joined(first), np.concatenate(refer)),
        accuracy=astuple(scores.mean(ACCURACY)),
        balanced_accuracy=astuple(scores.mean()),
        recalls={classes[code]: astuple(each) for code, each in scores.recalls.items()},
    )
    return with_performance(model, found, verdict)
