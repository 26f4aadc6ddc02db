"""One class for each image. The other targets override what differs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from unseen.data.dataset import Dataset, recode
from unseen.linear.calibration import Calibration, Scored
from unseen.linear.decision import DecisionRule, Decisions
from unseen.linear.head import Head
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral
from unseen.stats.cautions import Caution
from unseen.stats.metrics import ACCURACY, BALANCED_ACCURACY, METRICS, Answers, Metric
from unseen.stats.site_scores import SiteScores
from unseen.stats.verdict import Verdict, judge, judge_by_chief_metric
from unseen.support.errors import UserError, listing, unknown_name
from unseen.targets.units import Units


class Target:
    """`outputs` are a model's classes, grades or labels, or the name of its number."""

    name = "class"
    noun, plural = "class", "classes"
    has_classes = True
    """Whether each image is in exactly one of the outputs."""
    reads_names = True
    """Whether the outputs' names describe the images that have them."""
    metrics: tuple[Metric, ...] = tuple(METRICS.values())
    """The first decides the verdict."""
    rates: tuple[Metric, ...] = ()
    """Shown with them, but never used to rank."""
    leading: tuple[Metric, ...] = (BALANCED_ACCURACY, ACCURACY)
    """Those that a short table shows."""
    on_sources = ACCURACY
    """What validation follows while a network trains."""
    legend = "Balanced accuracy is the mean of the classes' recalls."
    percent = "(%)"
    """For the title of a table of its metrics."""
    mistake = ""
    """A sentence on what counts as an error, where that is not plain."""
    answers: ClassVar[type[Answers]] = Answers

    # From the data to a model.

    def outputs(self, data: Dataset, rows: np.ndarray, without: str) -> tuple[str, ...]:
        """Those that these training rows can teach. `without` names the held-out sites."""
        seen = tuple(data.classes[code] for code in np.unique(data.label.codes[rows]))
        if len(seen) < 2:
            raise too_little(f"hold only the {self.noun} {''.join(seen)!r}", without)
        return seen

    def require_classes(self, positive: object, specificity: object, sensitivity: object) -> None:
        given = {"positive": positive, "specificity": specificity, "sensitivity": sensitivity}
        if not self.has_classes and (flags := [k for k, v in given.items() if v is not None]):
            raise UserError(
                f"--{flags[0]} is for two classes. Leave it out with --target {self.name}."
            )

    def require_plain_classes(self, command: str) -> None:
        if self.name != "class":
            raise UserError(
                f"`unseen {command}` is for classes, and not for --target {self.name}. "
                "`unseen compare` scores methods for any target."
            )

    def truth(self, data: Dataset, outputs: Sequence[str], rows: np.ndarray) -> np.ndarray:
        return recode(data.label, rows, outputs)

    def scale(self, truth: np.ndarray) -> tuple[float, ...]:
        """What `values` needs to know of the training images."""
        return ()

    def values(self, truth: np.ndarray, scale: Sequence[float]) -> np.ndarray | None:
        """Without classes, what the logits are to follow: a column for each, NaN if unknown."""
        return None

    def head(self, head: Head) -> Head:
        return head

    def rule(
        self,
        validation: Scored | None,
        truth: np.ndarray,
        outputs: int,
        scale: Sequence[float],
        point: OperatingPoint,
    ) -> DecisionRule:
        """Calibrated on `validation`. `truth` is that of all the source images."""
        if not validation:
            return DecisionRule(Calibration(point=point))
        counts = np.bincount(truth, minlength=outputs)
        return DecisionRule(
            Calibration.fit(validation.logits, validation.labels, point, counts, validation.groups)
        )

    def with_errors(self, rule: Any, scores: Scored | None) -> DecisionRule:
        """The rule with its record of errors on these images, from which it refers."""
        found = scores and Referral.fit(
            rule.calibration, scores.logits, scores.labels, scores.sites
        )
        return replace(rule, referral=found)

    # Scoring.

    def metric_named(self, name: str | None) -> Metric:
        known = {metric.name: metric for metric in self.metrics}
        if name and (key := name.lower().replace("-", "_")) not in known:
            raise unknown_name("metric", name, known)
        return known[key] if name else self.metrics[0]

    def uncalibrated(self, truth: np.ndarray, logits: np.ndarray) -> Answers:
        """Answers that are good enough for `on_sources` and the first metric."""
        return self.answers(truth, logits.argmax(1), np.arange(len(truth)))

    def renumbered(self, found: Decisions, places: np.ndarray, count: int) -> Decisions:
        """For `count` outputs, among which the model's have these `places`."""
        probabilities = np.zeros((len(found.labels), count), np.float32)
        probabilities[:, places] = found.probabilities
        return replace(found, labels=places[found.labels], probabilities=probabilities)

    def judge(
        self,
        scores: SiteScores,
        point: OperatingPoint,
        more: Iterable[Caution],
        counts: np.ndarray | None = None,
    ) -> Verdict:
        if scores.chief is BALANCED_ACCURACY:
            rates = point.sensitivity, point.specificity
            return judge(scores, point.positive, *rates, more, counts)
        return judge_by_chief_metric(scores, lambda: [*self.cautions(scores), *more])

    def cautions(self, scores: SiteScores) -> Iterator[Caution]:
        """What a good score by the first metric can hide."""
        return iter(())

    def badness(self, answers: Answers, confidence: np.ndarray) -> np.ndarray:
        """How much each answer deserves a look, if it is wrong."""
        return confidence

    # One answer for each unit.

    def pooled(self, rule: DecisionRule, logits: np.ndarray, units: Units) -> np.ndarray:
        if units.pool == "mean":
            return units.mean(logits)
        positive = self.sought(rule.calibration.point, logits.shape[1])
        return logits[units.leaders(logits[:, positive] - logits[:, 1 - positive])]

    def sought(self, point: OperatingPoint, outputs: int) -> int:
        """The class that `--pool any` looks for."""
        if point.positive is None:
            way_out = "Name it with --positive" if outputs == 2 else "Use --pool mean"
            raise UserError(f"--pool any needs two classes, of which one is sought. {way_out}.")
        return point.positive

    def pooled_truth(self, truth: np.ndarray, units: Units, positive: int | None) -> np.ndarray:
        """The positive class if any image has it, and otherwise the commonest."""
        _, cells, sizes = np.unique(
            units.codes * (truth.max() + 2) + truth, return_inverse=True, return_counts=True
        )
        return truth[units.leaders(np.where(truth == positive, np.inf, sizes[cells]))]

    # Showing answers.

    def subject(self, outputs: Sequence[str]) -> str:
        return f"images of {' or '.join(outputs) if len(outputs) == 2 else listing(outputs, 4)}"

    def said(self, outputs: Sequence[str], labels: np.ndarray) -> list[Any]:
        """The `label` column, of answers or of the truth."""
        return [outputs[code] for code in labels]

    def caption(self, outputs: Sequence[str], label: Any) -> str:
        """One image's truth or answer, for a reader."""
        (said,) = self.said(outputs, np.array([label]))
        return said if self.has_classes else said.replace("|", ", ") or "no label"

    def columns(self, outputs: Sequence[str], wanted: bool = True) -> list[str]:
        """The titles of `Decisions.probabilities`, if they are to be shown."""
        return [f"p({name})" for name in outputs if wanted]

    def cells(self, probabilities: np.ndarray) -> list[float]:
        return probabilities.astype(float).round(6).tolist()

    def explained(self, labels: np.ndarray, probabilities: np.ndarray | None) -> np.ndarray:
        """For each image, the output that its heatmap is of."""
        return labels.copy()

    def about_output(
        self, outputs: Sequence[str], found: Decisions, row: int, code: int
    ) -> tuple[str, float]:
        """The caption and the confidence to go with a heatmap."""
        return outputs[code], float(found.probabilities[row, code])

    def mix(self, rule: Any, outputs: Sequence[str], labels: np.ndarray) -> dict[str, float]:
        """The share of the images that get each answer."""
        shares = np.bincount(labels, minlength=len(outputs)) / len(labels)
        return dict(zip(outputs, shares.tolist(), strict=True))

    def kinds(self, rule: Any, labels: np.ndarray) -> np.ndarray:
        """A code for each answer, so that two batches can be compared among like images."""
        return labels

    # Adapting by regression, for all but plain classes. It moves the logits along `tilts`.

    limits = "margins for referral"
    """What `with_errors` sets."""

    def labels_for_errors(self, rule: DecisionRule) -> int:
        """How many of a site's labels it takes to set them."""
        return 100

    def tilts(self, rule: Any, outputs: int) -> np.ndarray:
        """A row for each score that may move: what one unit of it adds to the raw logits."""
        raise NotImplementedError

    def slopes(
        self, rule: Any, logits: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature of each image's log-likelihood along each tilt."""
        raise NotImplementedError


def too_little(clause: str, without: str) -> UserError:
    return UserError(
        f"The training images{without and f' without {without}'} {clause}, and a model needs "
        "two. Check the labels with `unseen inspect`"
        + (", or choose other domains with --holdout." if without else ".")
    )
