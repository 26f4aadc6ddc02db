"""What a good mean can hide: leaks, labels that follow the site, and sites or classes that fail."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.stats.intervals import Interval
from unseen.stats.metrics import recall
from unseen.stats.site_scores import SiteScores, of_class
from unseen.support.errors import listing
from unseen.support.tables import counted, ends, percent

FAR_BELOW = 0.2
_LEAST_SKILL = 0.2
"""The share of the way from guessing to a perfect score below which a model is of no use."""
_GIVEAWAY = 0.5
"""The share of that way which knowing only an image's site may go."""
_SERIOUS_LEAK = 0.05


@dataclass(frozen=True)
class Caution:
    detail: str = ""
    """A sentence for the verdict's details."""
    exception: str = ""
    """A clause for its headline, if the matter is serious."""
    is_fatal: bool = False
    """Whether the scores may mean nothing at all."""
    explains_failure: bool = False
    """Whether a good model would have failed the test too."""
    needs_adapting: bool = False
    """Whether the model ranks a site's images, but its answers there are of no use as they are."""


def least_useful(guessing: float) -> float:
    return round(guessing + _LEAST_SKILL * (1 - guessing), 9)


def failing_bar(scores: SiteScores) -> float:
    """A model does not work if its whole interval is below this."""
    usable, useful = scores.chief.bars[0], least_useful(scores.guessing())
    return max(usable, useful) if useful < 1 else usable


def stated(score: Interval) -> str:
    """A score in a sentence, with the digits that the tables give it."""
    return f"{percent(score.mean)}% (95% interval {' to '.join(ends(score.low, score.high))})"


def leaks(images: int, copied: int, grouped: int) -> Iterator[Caution]:
    """Of the tested `images`, some have a copy, or their group, among the training images."""
    for count, what in (
        (copied, "have a copy or near-duplicate at a training site"),
        (grouped, "share their group, such as a patient, with a training site"),
    ):
        clause = f"{count:,} of the {images:,} test images {what}"
        if count >= _SERIOUS_LEAK * images:
            yield Caution(exception=clause, is_fatal=True)
        elif count:
            yield Caution(f"{clause}.")


def labels_follow_site(counts: np.ndarray) -> Iterator[Caution]:
    """`counts` are by site and class."""
    counts = counts[counts.any(1)][:, counts.any(0)]
    chance, by_site = 1 / counts.shape[1], (counts / counts.sum(0)).max(1).sum() / counts.shape[1]
    if min(counts.shape) < 2 or by_site - chance < _GIVEAWAY * (1 - chance):
        return
    from scipy.stats import chi2_contingency

    if chi2_contingency(counts).pvalue <= 0.001:
        yield Caution(
            f"Knowing only an image's site gives {percent(by_site)}% balanced accuracy, so a model "
            "can learn the site in place of the class. Collect each class at each site.",
            "the labels largely follow the site",
        )


def lost_sites(scores: SiteScores) -> list[str]:
    """Those at which the model is of no use, and worse than its mean beyond noise."""
    overall, found = scores.mean().mean, scores.by_site(scores.chief.measure)
    return [
        site
        for site in scores.counted()
        if found[site] < least_useful(scores.guessing(names=[site]))
        and scores.mean(names=[site]).high < overall
    ]


def weak_sites(scores: SiteScores) -> Iterator[Caution]:
    found = scores.by_site(scores.chief.measure)
    worst = min(scores.counted(), key=found.__getitem__)
    if found[worst] == max(found[site] for site in scores.counted()):
        return
    images = counted(len(scores.first_seed[worst]), "image")
    score = f"{percent(found[worst])}% {scores.chief.words}"
    is_far_below = found[worst] < scores.mean().mean - FAR_BELOW
    lost = lost_sites(scores)
    exception = f"at {worst} it has only {score}" if is_far_below and not lost else ""
    yield Caution(f"The worst site is {worst}: {score} on {images}.", exception)
    if lost:
        yield Caution(exception=f"at {listing(lost, 3)} it is little or no better than guessing")


def weak_classes(scores: SiteScores, counts: np.ndarray) -> Iterator[Caution]:
    """`counts` are by site and class, and include the sites that were only trained on."""
    names = scores.classes
    untrained = _untrained(scores, counts)
    recalls = {code: found for code, found in scores.recalls.items() if code not in untrained}
    if untested := [name for code, name in enumerate(names) if code not in recalls]:
        yield Caution(
            f"Testing {listing(untested, 3)} needs images both at a training and at a test site.",
            f"it could not be tested on {listing(untested, 3)}",
        )
    if not recalls or min(found.mean for found in recalls.values()) == 1:
        return
    code, weakest = next(iter(recalls.items()))
    images = counted(sum(each[code] for each in scores.counts.values()), "image")
    detail = f"The weakest class is {names[code]}: it finds {stated(weakest)} of {images}."
    missed = [names[code] for code, found in recalls.items() if found.mean < 0.5]
    if len(missed) > 1:
        yield Caution(detail)
        yield Caution(exception=f"it misses most images of {listing(missed, 3)}")
    elif weakest.mean == 0:
        yield Caution(detail, f"it never finds {names[code]}")
    elif missed or weakest.mean < scores.mean().mean - FAR_BELOW:
        yield Caution(detail, f"it finds only {percent(weakest.mean)}% of {names[code]}")
    else:
        yield Caution(detail)
    yield from _class_lost_at_a_site(scores, {c: r for c, r in recalls.items() if r.mean >= 0.5})


def unfair_test(scores: SiteScores, counts: np.ndarray) -> Iterator[Caution]:
    """The score fails, but may pass on the classes that the tested models had trained on."""
    untrained, bar = _untrained(scores, counts), failing_bar(scores)
    present = np.array([scores.counts[site] > 0 for site in scores.counted()])
    attainable = 1 - np.mean(present[:, untrained].sum(1) / present.sum(1))
    if attainable * bar <= scores.mean().high < bar:
        names = listing([scores.classes[code] for code in untrained], 3)
        clause = f"no training site had images of {names} when their own site was tested"
        yield Caution(exception=clause, is_fatal=True, explains_failure=True)


def _untrained(scores: SiteScores, counts: np.ndarray) -> list[int]:
    """The classes that were never found, and that only the site under test has."""
    at_one_site = (np.count_nonzero(counts, axis=0) == 1) & (len(counts) > 1)
    return sorted(c for c, found in scores.recalls.items() if at_one_site[c] and not found.mean)


def _class_lost_at_a_site(scores: SiteScores, recalls: dict[int, Interval]) -> Iterator[Caution]:
    lost = []
    for code, overall in recalls.items():
        measure = of_class(recall, code)
        for site, found in scores.by_site(measure).items():
            if found < min(0.5, overall.mean - FAR_BELOW):
                interval = scores.interval(measure, [site])
                if interval and interval.high < overall.mean:
                    lost.append((interval.high, found, site, scores.classes[code]))
    if lost:
        _, found, site, name = min(lost)
        yield Caution(exception=f"at {site} it finds only {percent(found)}% of {name}")


def missed_rate(scores: SiteScores, code: int, rate: float, word: str) -> Iterator[Caution]:
    """The sites at which the recall of class `code` is below the `rate` asked for, beyond noise."""
    measure = of_class(recall, code)
    found = {site: scores.interval(measure, [site]) for site in scores.answers}
    short = {site: each.mean for site, each in found.items() if each and each.high < rate}
    if short:
        where = listing((f"{site} ({percent(mean)}%)" for site, mean in short.items()), 3)
        yield Caution(exception=f"{word} is below the {100 * rate:g}% asked for at {where}")
