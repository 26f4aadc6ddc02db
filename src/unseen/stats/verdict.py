"""Will the model work at a new site? One answer, in plain words.

The sentences go into model folders, so they name sites and classes and nothing else.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from unseen.stats import cautions
from unseen.stats.cautions import Caution, least_useful, stated
from unseen.stats.intervals import at_a_new_site
from unseen.stats.metrics import AUROC, BALANCED_ACCURACY
from unseen.stats.site_scores import SiteScores
from unseen.support.errors import listing
from unseen.support.tables import counted, ends, percent

WORKS, WITH_EXCEPTIONS = "works", "works with exceptions"
NOT_SHOWN, DOES_NOT_WORK = "not shown to work", "does not work"
MEND_THE_DATA = (
    "Mend the data first: keep each patient and each image at one site only, and collect every "
    "class at every site."
)
_GOOD_RANKING = 0.8


@dataclass(frozen=True)
class Verdict:
    grade: str
    """WORKS, WITH_EXCEPTIONS, NOT_SHOWN or DOES_NOT_WORK."""
    headline: str
    """`title`, a colon and the reason."""
    details: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    @classmethod
    def untested(cls, reason: str) -> "Verdict":
        """`reason` is a clause, such as "all its images come from one site"."""
        advice = (
            "Before you rely on it, label images from the new site and test it on them with "
            "`unseen evaluate`."
        )
        return cls(NOT_SHOWN, f"{_title(NOT_SHOWN)}: {reason.rstrip('.')}.", [], [advice])

    @property
    def is_weak(self) -> bool:
        return self.grade in (NOT_SHOWN, DOES_NOT_WORK)

    @property
    def title(self) -> str:
        return _title(self.grade)

    @property
    def reason(self) -> str:
        """The headline without the title, for a page that shows the two apart."""
        reason = self.headline.removeprefix(f"{self.title}: ")
        return reason[:1].upper() + reason[1:]

    def __str__(self) -> str:
        return self.headline


def judge(
    scores: SiteScores,
    positive: int | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    more: Iterable[Caution] = (),
    counts: np.ndarray | None = None,
) -> Verdict:
    """Always by the balanced accuracy of the labels, since they are what a user acts on.

    With `positive`, the headline gives sensitivity and specificity. `counts` are the images by
    site and class, where some sites were never held out.
    """
    counts = np.array(list(scores.counts.values())) if counts is None else counts
    found = [*cautions.weak_sites(scores), *cautions.weak_classes(scores, counts)]
    if positive is not None and sensitivity:
        found[:0] = cautions.missed_rate(scores, positive, sensitivity, "sensitivity")
    if positive is not None and specificity:
        found[:0] = cautions.missed_rate(scores, 1 - positive, specificity, "specificity")
    found += [*more, *cautions.labels_follow_site(counts), *_limits(scores)]
    found += cautions.unfair_test(scores, counts)
    return _verdict(scores, found, [] if positive is None else _rates(scores, positive))


def judge_by_chief_metric(scores: SiteScores, more: Callable[[], Iterable[Caution]]) -> Verdict:
    """For labels, grades and numbers."""
    if not scores.counted():
        return Verdict.untested("at each test site, all the images have the same true answer")
    return _verdict(scores, [*cautions.weak_sites(scores), *more(), *_limits(scores)], [])


def _verdict(scores: SiteScores, found: list[Caution], rates: list[str]) -> Verdict:
    grade, reason = _graded(scores, found)

    score, sites = scores.mean(), scores.counted()
    measured = (
        f"{counted(len(sites), 'site')} that it had not seen, {scores.chief.words} was "
        f"{stated(score)}, where guessing gives {percent(scores.guessing())}%."
    )
    sentences = [f"{reason}. At {measured}" if reason else f"at {measured}", *rates]
    details = [caution.detail for caution in found if caution.detail]
    if grade in (WORKS, WITH_EXCEPTIONS):
        details += _at_a_new_site(scores)
    elif unsaid := [c.exception for c in found if not c.detail and c.exception not in reason]:
        details.append(f"Also, {'; '.join(unsaid)}.")
    headline = f"{_title(grade)}: {' '.join(sentences)}"
    return Verdict(grade, headline, details, list(_advice(scores, grade, found)))


def _title(grade: str) -> str:
    return "Works at new sites like these" if grade == WORKS else grade.capitalize()


def _limits(scores: SiteScores) -> Iterator[Caution]:
    if all(answers.has_one_class for answers in scores.first_seed.values()):
        clause = "each test site has only one class, so it may only be telling the sites apart"
        yield Caution(exception=clause, is_fatal=True)
    if len(scores.counted()) == 1:
        yield Caution(exception="it was tested at one site only")


def _graded(scores: SiteScores, found: list[Caution]) -> tuple[str, str]:
    """The grade, and the reason for it as a clause."""
    score, useful = scores.mean(), least_useful(scores.guessing())
    usable, good = scores.chief.bars
    if score.high < cautions.failing_bar(scores) and not any(c.explains_failure for c in found):
        if score.high < useful < 1:
            return DOES_NOT_WORK, "at new sites it is little or no better than guessing"
        return DOES_NOT_WORK, "at new sites it makes far too many mistakes"
    if fatal := [caution.exception for caution in found if caution.is_fatal]:
        return NOT_SHOWN, f"the scores cannot be trusted, because {' and '.join(fatal)}"
    if score.low < useful:
        reason = f"the test cannot rule out a score below {useful:.0%}, which is close to guessing"
        return NOT_SHOWN, reason
    if score.mean < usable:
        return NOT_SHOWN, "at new sites it beats guessing, but makes too many mistakes"
    if off := [caution.exception for caution in found if caution.needs_adapting]:
        return NOT_SHOWN, f"it puts a new site's images in order, but {off[0]}"
    if 2 * len(lost := cautions.lost_sites(scores)) >= len(scores.counted()):
        return NOT_SHOWN, f"at {listing(lost, 3)} it is little or no better than guessing"
    exceptions = ["it makes many mistakes"] * (score.mean < good)
    exceptions += [caution.exception for caution in found if caution.exception]
    return WITH_EXCEPTIONS if exceptions else WORKS, "; ".join(exceptions)


def _rates(scores: SiteScores, positive: int) -> list[str]:
    named = {f"Sensitivity for {scores.classes[positive]}": positive, "Specificity": 1 - positive}
    return [
        f"{name} was {stated(scores.recalls[code])}."
        for name, code in named.items()
        if code in scores.recalls
    ]


def _at_a_new_site(scores: SiteScores) -> Iterator[str]:
    sites = [scores.sites(scores.chief.measure)[name] for name in scores.counted()]
    if likely := at_a_new_site(sites, scores.luck(sites)):
        likely = likely.within(*next(iter(sites[0].values())).bounds)
        low, high = ends(likely.low, likely.high)
        yield f"Nine in ten further sites like these should score between {low}% and {high}%."
    else:
        yield "With fewer than three test sites, nothing shows how far the next one may differ."


def _advice(scores: SiteScores, grade: str, found: list[Caution]) -> Iterator[str]:
    if grade not in (NOT_SHOWN, DOES_NOT_WORK):
        return
    if any(caution.is_fatal for caution in found):
        yield MEND_THE_DATA
        if grade == NOT_SHOWN:
            return
    has_classes = scores.chief is BALANCED_ACCURACY
    if grade == NOT_SHOWN and scores.mean().low < least_useful(scores.guessing()):
        rarest = ", above all of the rarest class" * has_classes
        yield f"Add labelled images{rarest}. That narrows the interval."
    if not has_classes:
        if not any(caution.needs_adapting for caution in found):
            yield "Check that the labels can be told from the images, and mean the same everywhere."
        yield "Label some images of the new site, and fit the model to it with `unseen adapt`."
    elif scores.counted(AUROC) and (auroc := scores.mean(AUROC).mean) >= _GOOD_RANKING:
        yield (
            f"It ranks a new site's images well (AUROC {percent(auroc)}%), but draws the line "
            "between the classes in the wrong place. `unseen adapt` can move that line."
        )
    else:
        yield "Check that the classes can be told from the images, and mean the same at every site."
    yield "Add images from more sites, above all from the one where the model will be used."
