"""Any number of labels for each image. The truth is 1, 0, or NaN where it is unknown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unseen.data.dataset import Dataset
from unseen.linear.calibration import Calibration, Scored
from unseen.linear.decision import DecisionRule, Decisions, ScoreRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral
from unseen.linear.regression import most_probable_weights
from unseen.stats import metrics
from unseen.stats.cautions import Caution, stated
from unseen.stats.estimates import Estimate, average
from unseen.stats.metrics import Answers, Measure, Metric, class_auroc
from unseen.stats.regression import average_precision
from unseen.stats.site_scores import SiteScores, of_class
from unseen.support.errors import UserError, listing
from unseen.targets.classes import Target
from unseen.targets.units import Units

_LEAST_GAIN = 0.05
_PRIOR = np.array([0.01, 0.1])
"""The precision of the priors on a label's offset and gain, for standardised logits."""


class LabelAnswers(Answers):
    """`labels`, `predicted` and `probabilities` all have a column for each label."""

    @property
    def correct(self) -> np.ndarray:
        return ((self.labels == self.predicted) | np.isnan(self.labels)).all(1)

    @property
    def has_one_class(self) -> bool:
        return not np.any((self.labels == 1).any(0) & (self.labels == 0).any(0))

    def counts(self, outputs: int) -> np.ndarray:
        return (self.labels == 1).sum(0)

    def of_output(self, code: int) -> tuple[Answers, int]:
        assert self.probabilities is not None
        known = ~np.isnan(self.labels[:, code])
        truth, said = (each[known, code].astype(int) for each in (self.labels, self.predicted))
        chance = self.probabilities[known, code]
        return Answers(truth, said, self.groups[known], np.stack([1 - chance, chance], 1)), 1


def _macro(measure: Callable[[Answers, int], Estimate | None]) -> Measure:
    """The mean over the labels that occur."""

    def over_labels(answers: Answers) -> Estimate | None:
        found = (
            measure(*answers.of_output(code)) for code in np.flatnonzero(answers.counts(0)).tolist()
        )
        return average(known) if (known := [each for each in found if each]) else None

    return over_labels


def _always_all(of_share: Callable[[np.ndarray], np.ndarray]) -> Callable[..., float]:
    """The score for giving every image every label, from the share of images that have each."""

    def constant(sites: Sequence[Answers]) -> float:
        shares = (np.nanmean(site.labels[:, site.counts(0) > 0], 0) for site in sites)
        return float(np.mean([of_share(each).mean() for each in shares if len(each)]))

    return constant


AUROC = Metric("auroc", "AUROC", _macro(class_auroc), constant=lambda sites: 0.5, bars=(0.7, 0.8))
AVERAGE_PRECISION = Metric(
    "average_precision",
    "average precision",
    _macro(average_precision),
    constant=_always_all(lambda share: share),
)
MACRO_F1 = Metric(
    "macro_f1", "macro-F1", _macro(metrics.f1), constant=_always_all(lambda s: 2 * s / (1 + s))
)


@dataclass(frozen=True, kw_only=True)
class LabelRule(ScoreRule):
    thresholds: np.ndarray
    """The log-odds from which each label is given."""

    def read(self, scores: np.ndarray) -> tuple[np.ndarray, ...]:
        given = scores >= self.thresholds
        log_chance = -np.logaddexp(0, np.where(given, -scores, scores)).sum(1)
        margin = log_chance - np.log(-np.expm1(log_chance.clip(max=-1e-12)))
        is_clear = margin >= self.least_margins(1)[0]
        return _sigmoid(scores).astype(np.float32), given, np.exp(log_chance), margin, is_clear

    def nodes(self, add: Callable[..., str], scores: str) -> tuple[str, dict[str, list[int]]]:
        add("Sigmoid", add("Identity", scores, out="logits"), out="probabilities")
        given = add("GreaterOrEqual", scores, self.thresholds)
        add("Cast", given, to=7, out="label_index")  # ONNX's number for int64
        against = add("Softplus", add("Where", given, add("Neg", scores), scores))
        most = float(np.logaddexp(0, -self.least_margins(1)[0]))
        is_clear = add("LessOrEqual", add("ReduceSum", against, [1], keepdims=0), most)
        return is_clear, {name: [len(self.gain)] for name in ("probabilities", "label_index")}


class Labels(Target):
    name = "labels"
    noun, plural = "label", "labels"
    has_classes = False
    metrics = leading = (AUROC, AVERAGE_PRECISION, MACRO_F1)
    on_sources = AUROC
    legend = (
        "AUROC is the chance that an image with a label scores higher for it than one without. "
        "Each score is a mean over the labels."
    )
    mistake = "An answer is an error if it adds or misses any label."
    answers = LabelAnswers

    def outputs(self, data: Dataset, rows: np.ndarray, without: str) -> tuple[str, ...]:
        truth = data.truth[rows]
        if LabelAnswers(truth, truth, rows).has_one_class:
            raise UserError(
                f"No label is both present and absent in the training images"
                f"{without and f' without {without}'}. Check them with `unseen inspect`. A 0 says "
                "that a label is absent, and an empty cell beside 0s that it is unknown."
            )
        return tuple(data.outputs[code] for code in np.flatnonzero((truth == 1).any(0)))

    def truth(self, data: Dataset, outputs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        return data.truth[rows][:, [data.outputs.index(name) for name in outputs]]

    def values(self, truth: np.ndarray, scale: Sequence[float]) -> np.ndarray:
        return truth

    def rule(
        self,
        validation: Scored | None,
        truth: np.ndarray,
        outputs: int,
        scale: Sequence[float],
        point: OperatingPoint,
    ) -> DecisionRule:
        """Platt scaling for each label, and the threshold with the best F1 that it implies."""
        zeros = np.zeros(outputs)
        rule = LabelRule(Calibration(), gain=zeros + 1, offset=zeros, thresholds=zeros)
        if not validation:
            return rule
        logits, known = validation.logits.astype(float), np.sum(~np.isnan(truth), 0)
        centre, spread = logits.mean(0), logits.std(0)
        spread[spread <= 1e-4 * np.abs(centre)] = 1  # nothing was learned of this label
        share, standard = (np.sum(truth == 1, 0) + 0.5) / (known + 1), (logits - centre) / spread
        start = np.log(share / (1 - share))
        offset, gain = most_probable_weights(
            np.stack([np.ones_like(standard), standard], 2),
            lambda shift: self.slopes(rule, start + standard + shift, validation.labels),
            _PRIOR,
        ).T
        # A rare label's few images must not turn its ranking upside down.
        gain = (1 + gain).clip(_LEAST_GAIN) / spread
        rule = replace(rule, gain=gain, offset=start + offset - gain * centre)
        ranked = -np.sort(-_sigmoid(rule.scores(logits)), axis=0)
        hits, calls = ranked.cumsum(0), np.arange(1, len(ranked) + 1)[:, None]
        cut = (hits / (calls + hits[-1])).max(0)  # half the best F1 (Lipton et al., 2014)
        thresholds = np.log(cut / (1 - cut))
        return replace(rule, calibration=Calibration(len(logits)), thresholds=thresholds)

    def with_errors(self, rule: LabelRule, scores: Scored | None) -> DecisionRule:
        if not scores:
            return replace(rule, referral=None)
        _, given, _, margin, _ = rule.read(rule.scores(scores.logits))
        wrong = ~LabelAnswers(scores.labels, given, scores.groups).correct
        counts = ~np.isnan(scores.labels).all(1)
        calls = np.zeros(len(wrong), int), margin, wrong, counts
        return replace(rule, referral=Referral.of_calls(1, *calls, scores.sites))

    def uncalibrated(self, truth: np.ndarray, logits: np.ndarray) -> Answers:
        return LabelAnswers(truth, logits > 0, np.arange(len(truth)), logits)

    def renumbered(self, found: Decisions, places: np.ndarray, count: int) -> Decisions:
        def widened(columns: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(columns), count), columns.dtype)
            whole[:, places] = columns
            return whole

        given, chances = widened(found.labels), widened(found.probabilities)
        return replace(found, labels=given, probabilities=chances)

    def cautions(self, scores: SiteScores) -> Iterator[Caution]:
        found = {}
        for code, name in enumerate(scores.classes):
            measure = of_class(class_auroc, code)
            if interval := scores.interval(measure, scores.sites(measure)):
                found[name] = interval
        if untested := [name for name in scores.classes if name not in found]:
            yield Caution(exception=f"it could not be tested on {listing(untested, 3)}")
        weakest = sorted(found, key=lambda name: found[name].mean)
        if len(found) > 1 and (score := found[weakest[0]]).mean < 1:
            yield Caution(f"The weakest label is {weakest[0]}: AUROC {stated(score)}.")
        if lost := [name for name in weakest if found[name].mean < AUROC.bars[0]]:
            yield Caution(exception=f"it can hardly tell which images have {listing(lost, 3)}")
        # AUROC is blind to a threshold that does not carry over to a site.
        recalls = {scores.classes[code]: each for code, each in scores.recalls.items()}
        if missed := [n for n, each in recalls.items() if each.mean < 0.5 and n not in lost]:
            yield Caution(exception=f"it misses most images of {listing(missed, 3)}")

    def badness(self, answers: Answers, confidence: np.ndarray) -> np.ndarray:
        return np.nan_to_num(np.abs(answers.labels - answers.probabilities)).max(1)

    def pooled(self, rule: DecisionRule, logits: np.ndarray, units: Units) -> np.ndarray:
        return units.pooled(logits)

    def sought(self, point: OperatingPoint, outputs: int) -> int:
        return 0

    def pooled_truth(self, truth: np.ndarray, units: Units, positive: int | None) -> np.ndarray:
        return units.highest(truth)

    def subject(self, outputs: Sequence[str]) -> str:
        return f"images with any of {listing(outputs, 5)}"

    def said(self, outputs: Sequence[str], labels: np.ndarray) -> list[Any]:
        names = np.array(outputs, object)
        return ["|".join(names[row == 1]) for row in labels]

    def explained(self, labels: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
        return (labels + (0 if probabilities is None else np.nan_to_num(probabilities))).argmax(1)

    def mix(self, rule: Any, outputs: Sequence[str], labels: np.ndarray) -> dict[str, float]:
        return dict(zip(outputs, labels.mean(0).tolist(), strict=True))

    def kinds(self, rule: LabelRule, labels: np.ndarray) -> np.ndarray:
        """The rarest label that is given, which has the lowest threshold."""
        order = np.where(labels == 1, rule.thresholds, np.inf)
        return np.where((labels == 1).any(1), order.argmin(1) + 1, 0)

    def tilts(self, rule: LabelRule, outputs: int) -> np.ndarray:
        return np.diag(1 / rule.gain)

    def slopes(
        self, rule: LabelRule, logits: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        chances = _sigmoid(rule.scores(logits))
        return np.nan_to_num(truth - chances), chances * (1 - chances) * ~np.isnan(truth)


def _sigmoid(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-scores.clip(-80, 80)))
