"""What can make a good score untrue: leaks, confounds, and classes or subgroups that fail."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import chi2_contingency

from unseen.report.ranking import Ranking, is_of_use
from unseen.report.scores import Row, of_class
from unseen.report.suspects import MISLABELLED, suspects_of
from unseen.stats.metrics import recall
from unseen.support.errors import listing
from unseen.support.tables import counted, ends, roughly

_SERIOUS_LEAK = 0.05
_GIVEAWAY = 0.5
"""The share of the way from guessing to a perfect score that knowing the site alone may go."""
_FAR_BELOW = 0.2


@dataclass(frozen=True)
class Caution:
    finding: str
    clause: str = ""
    """What the headline must say of it, if anything."""
    is_fatal: bool = False
    """Whether the scores may mean nothing at all."""


def cautions_of(ranking: Ranking, row: Row) -> list[Caution]:
    found = [
        *_leaks(ranking, row),
        _confound(ranking),
        _weak_classes(ranking, row),
        _class_lost_at_a_site(ranking, row),
        _lost_sites(ranking, row),
        *(_weak_subgroup(ranking, row, column) for column in ranking.subgroups),
        _never_validated(row),
        _label_errors(row),
    ]
    return [caution for caution in found if caution]


def _leaks(ranking: Ranking, row: Row) -> list[Caution]:
    copied: set[int] = set()
    grouped: set[int] = set()
    for heldout in filter(None, (run.heldout() for run in {row.first(d).run for d in row.cells})):
        if heldout.copy_of is not None and heldout.shares_group is not None:
            copied.update(heldout.row[heldout.copy_of != ""].tolist())
            grouped.update(heldout.row[heldout.shares_group].tolist())
        else:
            return _leaks_in_format_1(ranking)
    rows, total = next(iter(row.together.values()))[0], ranking.class_counts.sum()
    cautions = []
    if copied:
        what = "have a copy or near-duplicate at a site that was trained on"
        finding = f"{len(copied):,} of the {total:,} held-out images {what}: see suspects.csv."
        cautions.append(_leak(finding, len(copied) / total, what))
    if grouped:
        what = "share their group, such as a patient, with a site that was trained on"
        finding = f"{len(grouped):,} of the {total:,} held-out images {what}."
        if extras := row.extras():  # the benchmark means it, and has a test set without the leak
            name, accuracy = next(iter(extras.items()))
            finding = (
                "The held-out domains show the same originals as the training domains. "
                f"On {name}, accuracy is {roughly(accuracy)}."
            )
        cautions.append(_leak(finding, 0 if extras else len(grouped) / total, what))
    clean = row.pooled(ranking.metric.measure, np.setdiff1d(rows, [*copied, *grouped]))
    if clean and any(caution.is_fatal for caution in cautions):
        finding = f"On the other held-out images together, {ranking.metric.words} is "
        cautions.append(Caution(f"{finding}{roughly(clean.mean)}."))
    return cautions


def _leak(finding: str, share: float, what: str) -> Caution:
    if share < _SERIOUS_LEAK:
        return Caution(finding)
    return Caution(finding, f"{roughly(share)} of the held-out images {what}", is_fatal=True)


def _leaks_in_format_1(ranking: Ranking) -> list[Caution]:
    """Those runs did not look at their own images, and have only the data's problems as text."""
    data, cautions = ranking.record.data, []
    total = sum(sum(counts.values()) for counts in data.counts.values())
    if copies := sum(p.message.startswith("Duplicate across domains") for p in data.problems):
        clause = f"{copies:,} of the {total:,} images are copies of one at another site"
        is_serious = 2 * copies / total >= _SERIOUS_LEAK
        cautions.append(Caution(f"{clause}.", clause * is_serious, is_serious))
    if groups := sum(problem.kind == "group_spans_domains" for problem in data.problems):
        clause = f"{counted(groups, 'group')} of images, such as patients, span several sites"
        is_serious = 2 * groups / total >= _SERIOUS_LEAK and not ranking.best.extras()
        cautions.append(Caution(f"{clause}.", clause * is_serious, is_serious))
    return cautions


def _confound(ranking: Ranking) -> Caution | None:
    by_domain = ranking.record.data.counts.values()
    counts = np.array([[each.get(name, 0) for name in ranking.classes] for each in by_domain])
    counts = counts[counts.any(1)][:, counts.any(0)]
    if min(counts.shape) < 2 or chi2_contingency(counts).pvalue > 0.001:
        return None
    chance, by_site = 1 / counts.shape[1], (counts / counts.sum(0)).max(1).sum() / counts.shape[1]
    if by_site - chance < _GIVEAWAY * (1 - chance):
        return None
    finding = (
        f"The labels follow the site: knowing only an image's site gives {roughly(by_site)} "
        "balanced accuracy, so a model can learn the site in place of the class. Collect each "
        "class at each site."
    )
    # Within a site that has two classes, only plain accuracy rewards knowing the site.
    is_fatal = not ranking.metric.needs_two_classes or ranking.one_class_domains == ranking.domains
    clause = "the labels follow the site, so the model may only be telling the sites apart"
    return Caution(finding, clause if is_fatal else "the labels largely follow the site", is_fatal)


def _weak_classes(ranking: Ranking, row: Row) -> Caution:
    recalls, overall = row.recalls, ranking.mean(row)
    code, weakest = next(iter(recalls.items()))
    name, images = ranking.classes[code], counted(ranking.class_counts[code], "image")
    finding = (
        f"The weakest class is {name}: {roughly(weakest.mean)} of its {images} are found "
        f"(95% interval {' to '.join(ends(weakest.low, weakest.high))})."
    )
    if weakest.mean == 1:
        return Caution(f"All {ranking.class_counts.sum():,} held-out images got the right class.")
    missed = [ranking.classes[code] for code, found in recalls.items() if found.mean < 0.5]
    if len(missed) > 1:
        return Caution(finding, f"it misses most images of {listing(missed, 3)}")
    if weakest.mean == 0:
        return Caution(finding, f"it never finds {name}")
    if missed or weakest.mean < overall - _FAR_BELOW:
        return Caution(finding, f"it finds only {roughly(weakest.mean)} of {name}")
    return Caution(finding)


def _class_lost_at_a_site(ranking: Ranking, row: Row) -> Caution | None:
    """A class that is found overall can still be missed at one site."""
    if len(row.cells) < 2:
        return None
    lost = []
    for code, overall in row.recalls.items():
        measure = of_class(recall, code)
        for domain, found in row.scores(measure).items():
            if found < min(0.5, overall.mean - _FAR_BELOW):
                interval = row.interval(measure, [domain])
                if interval and interval.high < overall.mean:
                    lost.append((interval.high, found, domain, code))
    if not lost:
        return None
    _, found, domain, code = min(lost)
    images = counted(ranking.counts[domain][code], "image")
    return Caution(f"At {domain} it finds {roughly(found)} of the {images} of {row.classes[code]}.")


def _lost_sites(ranking: Ranking, row: Row) -> Caution | None:
    """A fair mean can hide a site at which nothing works."""
    metric, overall, _ = ranking.skill(row)
    scores = row.scores(metric.measure)
    lost = [
        domain
        for domain in ranking.scored(row, metric)
        if domain not in ranking.one_class_domains
        and not is_of_use(scores[domain], ranking.constant(metric, [domain])[1])
        and (interval := row.interval(metric.measure, [domain]))
        and interval.high < overall.mean
    ]
    if not lost:
        return None
    return Caution("", f"at {listing(lost, 3)} it is little or no better than a constant answer")


def _weak_subgroup(ranking: Ranking, row: Row, column: str) -> Caution | None:
    metric, parts = ranking.metric, ranking.subgroups[column]
    overall = row.pooled(metric.where_telling)
    scores = {
        name: s for name, rows in parts.items() if (s := row.pooled(metric.where_telling, rows))
    }
    if overall is None or not scores:
        return None
    name, lowest = min(scores.items(), key=lambda item: item[1].high)
    if lowest.high >= overall.mean:
        return None
    finding = (
        f"Where {column} is {name}, {metric.words} is {roughly(lowest.mean)}, against "
        f"{roughly(overall.mean)} on all held-out images together."
    )
    is_far = lowest.mean < overall.mean - _FAR_BELOW
    return Caution(finding, f"only {roughly(lowest.mean)} where {column} is {name}" * is_far)


def _never_validated(row: Row) -> Caution | None:
    validations = [run.outcome.validation for run in row.runs if run.outcome.validation]
    if missing := sorted({name for each in validations for name in each.missing}):
        return Caution(
            f"Some runs had no validation image of {listing(missing)}, so their source accuracy "
            "and confidence say nothing of it."
        )
    return None


def _label_errors(row: Row) -> Caution | None:
    if count := sum(suspect.finding == MISLABELLED for suspect in suspects_of(row)):
        return Caution(f"{counted(count, 'image')} may have the wrong label: see suspects.csv.")
    return None
