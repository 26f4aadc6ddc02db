"""What the site's labels say of the adapted model, in figures and in sentences."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from unseen.linear.adapting.decision import labels_for_referral, threshold_weight
from unseen.linear.operating_point import OperatingPoint
from unseen.model.adaptation.outcome import Change
from unseen.model.true_classes import RENAME
from unseen.stats.intervals import at_these_sites, interval_of
from unseen.stats.metrics import ACCURACY, BALANCED_ACCURACY, Answers, Measure, recall
from unseen.support.errors import listing
from unseen.support.tables import counted, roughly


def changes(
    before: Answers, after: Answers, classes: Sequence[str], point: OperatingPoint
) -> dict[str, Change]:
    measures: dict[str, Measure] = {m.name: m.where_telling for m in (BALANCED_ACCURACY, ACCURACY)}
    if len(classes) == 2:
        measures |= {_rate_name(c, classes, point): partial(recall, of=c) for c in (1, 0)}
    found = {}
    for name, measure in measures.items():
        if (then := measure(before)) and (now := measure(after)):
            gain = at_these_sites([{0: now - then}]).within(-1, 1)
            found[name] = Change(interval_of(then), interval_of(now), gain)
    return found


def beats_guessing(scores: dict[str, Change], labels: np.ndarray) -> bool:
    change = scores.get(BALANCED_ACCURACY.name)
    return change is not None and change.after.low > 1 / len(np.unique(labels))


def labelled_findings(
    scores: dict[str, Change], counts: dict[str, int], point: OperatingPoint, strength: float
) -> Iterator[str]:
    if (change := scores.get(BALANCED_ACCURACY.name)) is None:
        yield (
            "All the labels are of one class, so they cannot show whether adapting helps, and the "
            "images were used as if they had none. Label images of the other classes."
        )
    else:
        yield (
            f"The site's labels have {roughly(strength)} of the weight in the new model, and the "
            "first model has the rest."
        )
        yield _conclusion(change, sum(map(bool, counts.values())))
    if point.rate:
        yield _threshold_finding(scores, counts, point)
    if sum(counts.values()) >= (needed := labels_for_referral(len(counts))):
        yield "The margins for referral were set anew on these images."
    else:
        yield f"Referral keeps its margins. Setting them at this site takes {needed:,} labels."


def labelled_warnings(counts: dict[str, int], known: int, units: np.ndarray) -> Iterator[str]:
    classes = list(counts)
    if added := classes[known:]:
        yield (
            f"Added to the model's classes ({listing(classes[:known])}): {listing(added)}. {RENAME}"
        )
    if lacking := [name for name, count in counts.items() if not count]:
        yield (
            f"No image is labelled {listing(lacking)}. The model keeps such a class, and moves it "
            "with the others. The scores leave it out."
        )
    if units.min() < 0:
        yield "The labelled images are all of one group, so the scores may not hold for another."


def unlabelled_findings(changed: int) -> list[str]:
    if not changed:
        return [
            "These images show too little shift beyond their mix of classes, so the new model "
            "labels them as the first one does. Label 20 images to adapt it."
        ]
    return [
        f"Allowing for the site's shift changes the label of {changed:,} of these images.",
        "Without labels, nothing shows whether that helps. Confidence, referral and any threshold "
        "are still those of the sources. Label 20 images to measure the gain, and to gain more.",
    ]


def _rate_name(code: int, classes: Sequence[str], point: OperatingPoint) -> str:
    if point.positive is None:
        return f"recall of {classes[code]}"
    return "sensitivity" if code == point.positive else "specificity"


def _conclusion(change: Change, classes: int) -> str:
    if change.after.mean <= 1 / classes:
        return "The result is no better than guessing. Check the labels, or add more."
    if change.gain.low > 0:
        return "Adapting helps, beyond noise."
    if change.gain.high < 0:
        return "Adapting does worse here, beyond noise: keep the first model, and check the labels."
    return "The difference is within noise: these images cannot show that adapting helps."


def _threshold_finding(
    scores: dict[str, Change], counts: dict[str, int], point: OperatingPoint
) -> str:
    name, count = list(counts.items())[point.kept_class]
    if not count:
        return (
            f"No image is labelled {name}, so the threshold stays where the sources put it, and "
            f"nothing shows that it gives {point} here."
        )
    reached = scores[_rate_name(point.kept_class, list(counts), point)].after
    is_shown = reached.low >= (point.rate or 0)
    return (
        f"The threshold aims at {point}. With {counted(count, 'image')} labelled {name}, it moved "
        f"at least {roughly(threshold_weight(point, count))} of the way to the site's own. "
        f"It gave {roughly(reached.mean)} on them, with a 95% interval from {roughly(reached.low)} "
        f"to {roughly(reached.high)}"
        + ("." if is_shown else ", so the aim is not shown to be met.")
        + " Test it on other images with `unseen evaluate --require`."
    )
