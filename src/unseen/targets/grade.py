"""Grades: classes in an order, where an answer two steps off is worse than one step off."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from unseen.linear.cross_validation import cross_validated
from unseen.linear.decision import DecisionRule
from unseen.linear.head import FrozenSources, Head
from unseen.linear.layers import Linear
from unseen.linear.operating_point import OperatingPoint
from unseen.stats.cautions import Caution
from unseen.stats.metrics import ACCURACY, BALANCED_ACCURACY, Answers
from unseen.stats.regression import KAPPA, MAE
from unseen.stats.site_scores import SiteScores
from unseen.support.errors import listing
from unseen.support.tables import roughly
from unseen.targets.classes import Target
from unseen.targets.units import Units

_ENOUGH_SCORED = 300
_FAR_OFF, _BIASED = 0.1, 0.5
"""A share of answers more than one grade off, and a site's mean error, that deserve a mention."""


class Ordered(Head):
    """One regression score, cut into grades. Its logits cross where one grade turns to the next."""

    def __init__(self, head: Head) -> None:
        self.head = head

    def solve(self, sources: FrozenSources) -> Linear:
        grades = sources.labels.astype(float)
        sources = replace(sources, values=grades[:, None])
        score, some = self.head.fit(sources), np.arange(min(len(grades), _ENOUGH_SCORED))
        # Regression draws scores towards the mean, which hurts kappa, so the spread is restored.
        # On its own training images a head hardly shrinks, so others must show by how much.
        if sources.folds is not None and np.ptp(sources.folds):
            last = np.sort(sources.folds)[len(some) - 1]
            some = np.flatnonzero(sources.folds <= max(last, sources.folds.min()))
            scores = cross_validated(self.head, sources, sources.folds, some)[:, 0]
        else:
            scores = score(sources.features(sources.rows[some]))[:, 0]
        gain = grades.std() / max(float(scores.std()), 0.01 * grades.std())
        offset = grades.mean() - gain * scores.mean()
        steps = np.arange(sources.classes)
        bias = steps * (gain * score.bias + offset) - steps**2 / 2
        return Linear(steps[:, None] * gain * score.weight, bias)


class Grade(Target):
    name = "grade"
    noun, plural = "grade", "grades"
    reads_names = False
    metrics = (KAPPA, MAE, ACCURACY, BALANCED_ACCURACY)
    leading = (KAPPA, MAE, ACCURACY)
    on_sources = KAPPA
    legend = (
        "Kappa is the agreement with the true grades beyond chance, with quadratic weights. MAE is "
        "the mean number of grades by which an answer is off."
    )
    percent = "(%, but MAE in grades)"
    mistake = "Any other grade than the true one is an error."

    def head(self, head: Head) -> Head:
        return Ordered(head) if head.any_target else head

    def cautions(self, scores: SiteScores) -> Iterator[Caution]:
        every = next(iter(scores.together.values()))
        far_off = float(np.mean(np.abs(every.predicted - every.labels) > 1))
        yield Caution(
            f"It gives the exact grade for {roughly(float(every.correct.mean()))} of the images, "
            f"and is more than one grade off for {roughly(far_off)}.",
            f"it is more than one grade off for {roughly(far_off)} of the images"
            * (far_off > _FAR_OFF),
        )
        for sign, word in ((1, "high"), (-1, "low")):
            errors = {s: np.mean(a.predicted - a.labels) for s, a in scores.first_seed.items()}
            if biased := [site for site, error in errors.items() if sign * error > _BIASED]:
                yield Caution(exception=f"at {listing(biased, 3)} its grades are too {word}")

    def badness(self, answers: Answers, confidence: np.ndarray) -> np.ndarray:
        return np.abs(answers.predicted - answers.labels) + confidence

    def pooled(self, rule: DecisionRule, logits: np.ndarray, units: Units) -> np.ndarray:
        if units.pool == "mean":
            return units.mean(logits)
        expected = rule.calibration.probabilities(logits) @ np.linspace(0, 0.5, logits.shape[1])
        return logits[units.leaders(logits.argmax(1) + expected)]

    def sought(self, point: OperatingPoint, outputs: int) -> int:
        return outputs - 1

    def pooled_truth(self, truth: np.ndarray, units: Units, positive: int | None) -> np.ndarray:
        return np.floor(units.pooled(truth.astype(float)) + 0.5).astype(np.int64)

    def subject(self, outputs: Sequence[str]) -> str:
        return f"images graded from {outputs[0]} to {outputs[-1]}"

    def tilts(self, rule: DecisionRule, outputs: int) -> np.ndarray:
        return rule.calibration.temperature * (np.arange(outputs) - (outputs - 1) / 2)[None]

    def slopes(
        self, rule: DecisionRule, logits: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        steps, chances = np.arange(logits.shape[1])[:, None], rule.calibration.probabilities(logits)
        mean = chances @ steps
        return truth[:, None] - mean, (chances @ steps**2 - mean**2).clip(0)
