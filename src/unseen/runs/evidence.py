"""Scores on images that a fit did not train on, and what a model says about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.linear.calibration import Scored
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Linear
from unseen.linear.operating_point import OperatingPoint
from unseen.model.about import Performance, Range
from unseen.model.model import Model
from unseen.stats.cautions import leaks
from unseen.stats.estimates import Estimate
from unseen.stats.intervals import ASSUMED_LUCK, LUCK_OF_A_HEAD, interval_of
from unseen.stats.metrics import (
    Answers,
    Metric,
    precision,
    recall,
    units_of,
)
from unseen.stats.shortcut import Shortcut, shortcut_of
from unseen.stats.site_scores import SiteScores
from unseen.stats.verdict import Verdict
from unseen.targets import TARGETS, Target
from unseen.targets.units import Units

VALIDATION = "Its training sites"
NEW_SITES = "Sites it had not seen"
TEST = "Test set"
CLEAN_TEST = "Test set without leaks"
_TITLES = (NEW_SITES, CLEAN_TEST, TEST, VALIDATION)
"""The most telling first."""


@dataclass(frozen=True)
class Scores(Scored):
    @classmethod
    def of(
        cls, data: Dataset, classes: Sequence[str], rows: np.ndarray, logits: np.ndarray
    ) -> "Scores":
        truth = TARGETS[data.target].truth(data, classes, rows)
        return cls(rows, logits, truth, groups_of(data)[rows], None)

    def per_unit(self, data: Dataset, rule: DecisionRule, pool: str) -> "Scores":
        """With `--per`, a row for each patient or part."""
        if not (units := Units.among(data, self.rows, pool)):
            return self
        target, positive = TARGETS[data.target], rule.calibration.point.positive
        truth = target.pooled_truth(self.labels, units, positive)
        return replace(
            self[units.first], logits=target.pooled(rule, self.logits, units), labels=truth
        )

    def judged_by(self, rule: DecisionRule, target: Target) -> tuple[Answers, np.ndarray]:
        """The answers, and which of them are referred as too close to call."""
        found = rule.by_logits(self.logits)
        units = units_of(self.groups, self.rows)
        return target.answers(self.labels, found.labels, units, found.probabilities), found.refer


def groups_of(data: Dataset) -> np.ndarray:
    """Without groups, each image has its own."""
    return np.arange(len(data)) if data.group is None else data.group.codes


def shortcut_in(data: Dataset, scores: Scores | None) -> Shortcut | None:
    """How far these scores follow the site, if the data's classes do."""
    if not scores or data.target != "class":
        return None
    cells = data.domain.codes[scores.rows], data.label.codes[scores.rows]
    right = scores.logits.argmax(1) == scores.labels
    return shortcut_of(data.counts(), (data.domains, data.classes), cells, scores.logits, right)


def performance(
    title: str,
    classes: Sequence[str],
    answers: Answers,
    refer: np.ndarray,
    metrics: Sequence[Metric],
) -> Performance:
    counts = answers.counts(len(classes))
    codes = np.flatnonzero(counts).tolist()

    def ranges(found: Mapping[str, Estimate | None]) -> dict[str, Range]:
        return {name: astuple(interval_of(each)) for name, each in found.items() if each}

    def by_class(measure: Callable[[Answers, int], Estimate | None]) -> dict[str, Range]:
        return ranges({classes[code]: measure(*answers.of_output(code)) for code in codes})

    wrong = ~answers.correct[~refer]
    return Performance(
        title=title,
        tested=len(answers),
        scores=ranges({metric.name: metric.measure(answers) for metric in metrics}),
        images={classes[code]: int(counts[code]) for code in codes},
        recalls=by_class(recall),
        precisions=by_class(precision),
        referred=float(refer.mean()),
        error_among_answers=float(wrong.mean()) if len(wrong) else None,
    )


def with_performance(model: Model, found: Performance, verdict: Verdict | None = None) -> Model:
    """It takes the place of any earlier scores on the same kind of images."""
    by_title = {each.title: each for each in (*model.about.performance, found)}
    tests = sorted(by_title.values(), key=lambda each: _TITLES.index(each.title))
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
    target = model.target
    scores = SiteScores(answers, classes, luck, target.metrics[0])
    verdict = target.judge(scores, replace(point, positive=positive), leaks(*leaked.tolist()))
    first, refer = zip(*(seeds[0] for seeds in sites.values()), strict=True)
    # As in the verdict and the report, each site counts equally.
    found = replace(
        performance(NEW_SITES, classes, Answers.joined(first), np.concatenate(refer), ()),
        scores={m.name: astuple(scores.mean(m)) for m in target.leading if scores.counted(m)},
        recalls={classes[code]: astuple(each) for code, each in scores.recalls.items()},
    )
    return with_performance(model, found, verdict)
