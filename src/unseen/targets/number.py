"""A number for each image, with an interval that should hold the true one."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from unseen.data.dataset import Dataset
from unseen.linear.calibration import Calibration, Scored
from unseen.linear.decision import DecisionRule, Decisions, ScoreRule
from unseen.linear.operating_point import OperatingPoint
from unseen.stats.cautions import Caution
from unseen.stats.metrics import Answers, Metric, accuracy
from unseen.stats.regression import MAE, RMSE, SPEARMAN
from unseen.stats.site_scores import SiteScores
from unseen.support.errors import listing
from unseen.support.tables import figure, roughly
from unseen.targets.classes import Target, too_little
from unseen.targets.units import Units

COVERAGE = Metric("coverage", "coverage", accuracy, needs_two_classes=False)
_LOPSIDED = 1.0
_POWERS = (1.0, 0.5, 0.25, 0.125)
_MOST_ERRORS = 999
_LOW_COVERAGE = 0.8


class NumberAnswers(Answers):
    """In place of probabilities, each answer has the low and high ends of its interval."""

    @property
    def correct(self) -> np.ndarray:
        assert self.probabilities is not None
        return (self.probabilities[:, 0] <= self.labels) & (self.labels <= self.probabilities[:, 1])

    def counts(self, outputs: int) -> np.ndarray:
        return np.zeros(0, int)


@dataclass(frozen=True, kw_only=True)
class NumberRule(ScoreRule):
    """Its scores are the number, or a root of it, in the sources' standard deviations."""

    scale: list[float]
    """The centre and the spread of the numbers, once raised to a power; and that power."""
    edges: np.ndarray
    """The sources' lowest and highest number, and those that cut them into fifths."""
    errors: np.ndarray
    """Of scores on images that were not trained on, in rising order of size."""

    @property
    def reach(self) -> float:
        """Half the width of the interval, by split conformal prediction."""
        return float(self.errors[min(self._rank, len(self.errors)) - 1]) if len(self.errors) else 2

    @property
    def _rank(self) -> int:
        return max(math.ceil(round((1 - self.max_error) * (len(self.errors) + 1), 9)), 1)

    @property
    def _known(self) -> tuple[float, float]:
        """The scores that are answered: those whose interval meets the numbers that it learned."""
        if self._rank > len(self.errors):  # too few images to support so low an error rate
            return math.inf, -math.inf
        lowest, highest = _standard(self.edges[[0, -1]], self.scale)
        return float(lowest - self.reach), float(highest + self.reach)

    @property
    def _floor(self) -> float:
        return 0.0 if self.edges[0] >= 0 else -math.inf

    def number(self, scores: Any) -> Any:
        centre, spread, power = self.scale
        return (scores * spread + centre).clip(self._floor, math.inf) ** (1 / power)

    def logits(self, raw: Any, like: Callable[..., Any] = np.asarray) -> Any:
        return self.number(self.scores(raw, like))

    def read(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        (lowest, highest), score = self._known, scores[:, 0]
        ends = self.number(scores + np.array([-self.reach, self.reach]))
        margin, confidence = np.minimum(score - lowest, highest - score), 1 - self.max_error
        return ends, self.number(score), confidence + 0 * score, margin, margin >= 0

    def nodes(self, add: Callable[..., str], scores: str) -> tuple[str, dict[str, list[int]]]:
        (centre, spread, power), (lowest, highest) = self.scale, self._known
        score = add("Squeeze", scores, [1])
        for name, step in {"value": 0.0, "low": -self.reach, "high": self.reach}.items():
            plain = add("Add", add("Mul", add("Add", score, float(step)), spread), centre)
            add("Pow", add("Max", plain, self._floor), 1 / power, out=name)
        add("Unsqueeze", "value", [1], out="logits")
        sides = add("GreaterOrEqual", score, lowest), add("LessOrEqual", score, highest)
        return add("And", *sides), {"value": [], "low": [], "high": []}


class Number(Target):
    name = "number"
    noun = plural = "number"
    has_classes = reads_names = False
    metrics = (SPEARMAN, MAE, RMSE)
    rates = (COVERAGE,)
    leading = (SPEARMAN, MAE, COVERAGE)
    on_sources = SPEARMAN
    legend = (
        "The Spearman correlation says how well the images are put in order. MAE is the mean "
        "absolute error. Coverage is the share of true numbers that lie in their intervals."
    )
    percent = "(%, but errors in the number's unit)"
    mistake = "An answer is an error if the true number lies outside its interval."
    limits = "intervals"
    answers = NumberAnswers

    def outputs(self, data: Dataset, rows: np.ndarray, without: str) -> tuple[str, ...]:
        if not np.ptp(data.truth[rows]):
            raise too_little(f"hold only the number {data.truth[rows[0]]:.10g}", without)
        return data.outputs

    def truth(self, data: Dataset, outputs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        return data.truth[rows]

    def scale(self, truth: np.ndarray) -> tuple[float, ...]:
        """A root suits counts and sizes, whose errors grow with them. It is the mildest that makes
        them fairly symmetric: a logarithm overshoots badly at a site with larger numbers."""
        power = 1.0
        if truth.min() >= 0:
            power = next((each for each in _POWERS if _skew(truth**each) < _LOPSIDED), 0.5)
        return float(np.mean(truth**power)), float(np.std(truth**power)), power

    def values(self, truth: np.ndarray, scale: Sequence[float]) -> np.ndarray:
        return _standard(truth, scale)[:, None]

    def rule(
        self,
        validation: Scored | None,
        truth: np.ndarray,
        outputs: int,
        scale: Sequence[float],
        point: OperatingPoint,
    ) -> DecisionRule:
        """A straight line through the validation scores undoes a head's shrinkage."""
        gain, offset, count = 1.0, 0.0, len(validation) if validation else 0
        if validation:
            found, true = validation.logits[:, 0], _standard(validation.labels, scale)
            # Towards a slope of 1 and no offset, with the weight of one image.
            centred, noise = found - found.mean(), np.var(true - found) + 1e-12
            gain = max((centred @ true + noise) / (centred @ centred + noise), 0.05)
            offset = true.mean() - gain * found.mean()
        return NumberRule(
            Calibration(count),
            gain=np.array([gain], float),
            offset=np.array([offset], float),
            scale=list(scale),
            edges=np.quantile(truth, np.linspace(0, 1, 6)),
            errors=np.zeros(0),
        )

    def with_errors(self, rule: NumberRule, scores: Scored | None) -> DecisionRule:
        if not scores:
            return rule
        errors = np.abs(_standard(scores.labels, rule.scale) - rule.scores(scores.logits)[:, 0])
        sites = np.zeros(len(errors), int) if scores.sites is None else scores.sites
        # As in referral, a large site says no more about the next one than a usual site does.
        sizes, order = np.bincount(sites), errors.argsort()
        passed = np.minimum(np.median(sizes[sizes > 0]) / sizes[sites], 1)[order].cumsum()
        count = int(min(passed[-1] + 1e-9, _MOST_ERRORS))
        kept = passed.searchsorted(np.arange(1, count + 1) * (passed[-1] - 1e-9) / count)
        return replace(rule, errors=errors[order[kept]])

    def uncalibrated(self, truth: np.ndarray, logits: np.ndarray) -> Answers:
        return NumberAnswers(truth, logits[:, 0], np.arange(len(truth)))

    def renumbered(self, found: Decisions, places: np.ndarray, count: int) -> Decisions:
        return found

    def cautions(self, scores: SiteScores) -> Iterator[Caution]:
        error, constant = scores.mean(MAE), scores.guessing(MAE)
        is_worse = error.mean >= constant
        doubt = "are no closer than" if is_worse else "are not shown to be closer than"
        yield Caution(
            f"Its mean absolute error is {figure(error.mean)} (95% interval {figure(error.low)} to "
            f"{figure(error.high)}). The best constant answer has {figure(constant)}.",
            f"its numbers {doubt} a constant answer" * (error.high >= constant),
            needs_adapting=is_worse,
        )
        covered = scores.by_site(COVERAGE.measure)
        low = [f"{s} ({roughly(c)})" for s, c in covered.items() if c < _LOW_COVERAGE]
        yield Caution(
            f"Its intervals held the true number for {roughly(scores.mean(COVERAGE).mean)} of the "
            "images.",
            f"too few of its intervals hold the true number at {listing(low, 3)}" * bool(low),
        )

    def badness(self, answers: Answers, confidence: np.ndarray) -> np.ndarray:
        return np.abs(answers.predicted - answers.labels)

    def pooled(self, rule: DecisionRule, logits: np.ndarray, units: Units) -> np.ndarray:
        """The mean is that of the numbers, and not of their roots."""
        assert isinstance(rule, NumberRule)
        numbers = units.pooled(rule.logits(logits.astype(float)))
        return (_standard(numbers, rule.scale) - rule.offset) / rule.gain

    def sought(self, point: OperatingPoint, outputs: int) -> int:
        return 0

    def pooled_truth(self, truth: np.ndarray, units: Units, positive: int | None) -> np.ndarray:
        return units.pooled(truth)

    def subject(self, outputs: Sequence[str]) -> str:
        is_named = outputs[0].lower() not in ("label", "value")
        return f"images with their {outputs[0]}" if is_named else "images with a number each"

    def said(self, outputs: Sequence[str], labels: np.ndarray) -> list[Any]:
        return self.cells(labels)

    def caption(self, outputs: Sequence[str], label: Any) -> str:
        return f"{label:.0f}" if float(label).is_integer() else figure(label)

    def columns(self, outputs: Sequence[str], wanted: bool = True) -> list[str]:
        return ["low", "high"]

    def cells(self, probabilities: np.ndarray) -> list[float]:
        return [float(f"{number:.8g}") for number in probabilities]

    def explained(self, labels: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
        return np.zeros(len(labels), int)

    def about_output(
        self, outputs: Sequence[str], found: Decisions, row: int, code: int
    ) -> tuple[str, float]:
        return str(self.cells(found.labels[[row]])[0]), float(found.confidence[row])

    def mix(self, rule: NumberRule, outputs: Sequence[str], labels: np.ndarray) -> dict[str, float]:
        cuts = [f"{cut:.4g}" if abs(cut) < 1e3 else f"{cut:.0f}" for cut in _cuts(rule)]
        names = [f"up to {cuts[0]}", *map(" to ".join, pairwise(cuts)), f"over {cuts[-1]}"]
        return super().mix(rule, names, self.kinds(rule, labels))

    def kinds(self, rule: NumberRule, labels: np.ndarray) -> np.ndarray:
        return _cuts(rule).searchsorted(labels)

    def labels_for_errors(self, rule: DecisionRule) -> int:
        return math.ceil(round(1 / rule.max_error, 9))

    def tilts(self, rule: NumberRule, outputs: int) -> np.ndarray:
        return np.diag(1 / rule.gain)

    def slopes(
        self, rule: NumberRule, logits: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = self.values(truth, rule.scale) - rule.scores(logits)
        noise = (np.square(errors).sum() + 0.5) / len(errors)
        return errors / noise, np.full(errors.shape, 1 / noise)


def _standard(numbers: np.ndarray, scale: Sequence[float]) -> np.ndarray:
    centre, spread, power = scale
    return (np.sign(numbers) * np.abs(numbers) ** power - centre) / spread


def _skew(numbers: np.ndarray) -> float:
    return float(np.mean(((numbers - numbers.mean()) / numbers.std()) ** 3))


def _cuts(rule: NumberRule) -> np.ndarray:
    return np.unique(rule.edges[1:-1])
