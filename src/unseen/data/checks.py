"""The faults in a data set that spoil a comparison, and a short account of them."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from unseen.data.dataset import Dataset, Problem
from unseen.data.images.dicom import tag_text
from unseen.data.images.sequences import FileImages
from unseen.data.names import header_key, near_matches
from unseen.support.errors import listing
from unseen.support.progress import log

TINY = 2
"""A class or domain of at most this many images is too small to divide."""
LABEL_SHIFT = 0.2
"""The total variation between a domain's class shares and the others' that is reported."""
GIVEAWAY = 0.5
"""The share of a blind guess's errors that knowing the domain must remove to be reported."""
ABOUT_TRAINING = frozenset(
    {"tiny_class", "tiny_domain", "missing_class", "class_in_one_domain", "label_shift"}
    | {"multi_label", "domain_predicts_label", "group_spans_domains", "ungrouped"}
)
"""The kinds of problem that do not bear on scoring a finished model."""
_GROUP_NAME = re.compile(r"(patient|subject|participant|lesion|slide|seq|video|subfolder)(id)?")
_HEADERS_SAMPLED = 500
_MANY_DOMAINS = 10
_WARNINGS_PER_KIND = 2


def find_problems(data: Dataset) -> list[Problem]:
    counts = data.counts()
    problems = [*_duplicates(data), *_tiny(data, counts), *_multi_label(data)]
    problems += [*_near_names(data), *_ungrouped(data)]
    if len(data.domains) > 1:
        if not data.estimated_domains:  # clusters of one collection cannot differ in spelling
            problems += _unshared_classes(data, counts)
        problems += _missing_classes(data, counts)
        problems += _label_shift(data, counts)
        problems += _giveaway(data, counts)
        problems += _spanning_groups(data)
    return problems


def summarise(problems: Iterable[Problem], examples: int = 3) -> list[str]:
    """A paragraph for each sort of problem: how many there are, and the first few."""
    by_sort = defaultdict(list)
    counts: Counter[str] = Counter()
    for problem in problems:
        sort = f"{problem.kind.replace('_', ' ')} {problem.scope}".strip()
        by_sort[sort].append(problem.message)
        counts[sort] += problem.left_out or 1
    paragraphs = []
    for sort, messages in by_sort.items():
        more = [f"and {len(messages) - examples} more"] if len(messages) > examples else []
        paragraphs.append("\n  ".join([f"{sort} ({counts[sort]})", *messages[:examples], *more]))
    return paragraphs


def warn_of(problems: Iterable[Problem]) -> None:
    """Log the first few problems of each kind, and how many more there are."""
    seen: Counter[str] = Counter()
    unshown: Counter[str] = Counter()
    for problem in problems:
        seen[problem.kind] += 1
        if seen[problem.kind] <= _WARNINGS_PER_KIND:
            log.warning("%s", problem.message)
        else:
            unshown[problem.kind.replace("_", " ")] += problem.left_out or 1
    if unshown:
        counts = ", ".join(f"{kind} ({count:,})" for kind, count in unshown.items())
        log.warning("More findings like these: %s. `unseen inspect` lists them all.", counts)


def beyond_chance(counts: np.ndarray, level: float) -> bool:
    """Whether the rows' shares differ by a chi-squared test. Small domains differ by chance."""
    from scipy.stats import chi2_contingency

    filled = counts[counts.any(1)][:, counts.any(0)]
    return bool(chi2_contingency(filled, correction=False).pvalue < level)


def _duplicates(data: Dataset) -> Iterator[Problem]:
    _, firsts, sets = np.unique(data.digests, return_index=True, return_inverse=True)
    originals = firsts[sets]
    for row in np.flatnonzero(originals != np.arange(len(data))):
        pair = np.array([originals[row], row])
        across, details = [], ""
        for plural, column in (("domains", data.domain), ("labels", data.label)):
            first, second = (column.names[code] for code in column.codes[pair])
            if first != second:
                across.append(plural)
                details += f", in {plural} {second!r} and {first!r}"
        where = f"across {' and '.join(across)}" if across else "within a class"
        message = f"{data.paths[row]} has the same pixels as {data.paths[pair[0]]}{details}."
        yield Problem("duplicate", data.paths[row], f"Duplicate {where}: {message}", where)


def _tiny(data: Dataset, counts: np.ndarray) -> Iterator[Problem]:
    for kind, names, totals in (
        ("class", data.classes, counts.sum(0)),
        ("domain", data.domains, counts.sum(1)),
    ):
        for name, total in zip(names, totals, strict=True):
            if total <= TINY:
                yield Problem(
                    f"tiny_{kind}",
                    name,
                    f"The {kind} {name!r} has only {total} image{'s' * int(total > 1)}, too few "
                    "to validate on. Held out, each is scored like any other image.",
                )


def _multi_label(data: Dataset) -> Iterator[Problem]:
    for name in data.classes:
        if re.search(r"\S\s*[,;|]\s*\S", name):
            yield Problem(
                "multi_label",
                name,
                f"The label {name!r} seems to list several classes. Training takes one label "
                "for each image, so it is a class of its own.",
            )


def _near_names(data: Dataset) -> Iterator[Problem]:
    for kind, column in (("classes", data.label), ("domains", data.domain)):
        counts = dict(zip(column.names, np.bincount(column.codes).tolist(), strict=False))
        for rare, common in near_matches(counts):
            yield Problem(
                "similar_names",
                rare,
                f"{rare!r} ({counts[rare]} images) and {common!r} ({counts[common]}) are read as "
                f"two {kind}. If they are one, mend the name or join them with `rename`.",
            )


def _ungrouped(data: Dataset) -> Iterator[Problem]:
    """Images of one patient on both sides of a split flatter the validation score."""
    if data.group is not None:
        return
    suspects = {
        title: [column.names[code] for code in column.codes.tolist()]
        for title, column in data.columns.items()
        if _GROUP_NAME.fullmatch(header_key(title)) and len(column.names) > len(data.domains)
    }
    if not suspects and isinstance(data.images, FileImages):
        patients = (tag_text(path, "PatientID") for path in data.paths[:_HEADERS_SAMPLED])
        suspects = {"PatientID": [patient or "" for patient in patients]}
    for title, values in suspects.items():
        sizes = Counter(filter(None, values))
        if len(sizes) > 1 and max(sizes.values()) > 1:
            yield Problem(
                "ungrouped",
                title,
                f"Several images share each {title}. If those are one patient's or one scene's, "
                f"keep them on one side of each split with --group-column {shlex.quote(title)}.",
            )


def _unshared_classes(data: Dataset, counts: np.ndarray) -> Iterator[Problem]:
    present = counts > 0
    homes = present.sum(0)
    apart = []
    for index, own in enumerate(present):
        elsewhere = homes - own > 0
        shared = (own & elsewhere).sum()
        is_mostly_apart = 2 * shared < min(own.sum(), elsewhere.sum()) and own.sum() > 1
        if homes.max() == 1 or (is_mostly_apart and counts[index].sum() > TINY):
            apart.append(index)
    # Among dozens of sites, a few with only rare classes are to be expected.
    if len(data.domains) > _MANY_DOMAINS and 2 * len(apart) < len(data.domains):
        return
    for index in apart:
        own = present[index]
        ours = (repr(data.classes[c]) for c in np.flatnonzero(own & (homes == 1)))
        theirs = (repr(data.classes[c]) for c in np.flatnonzero(~own))
        yield Problem(
            "unshared_classes",
            data.domains[index],
            f"The domain {data.domains[index]!r} shares few or no class names with the others: "
            f"it has {listing(ours)}, where they have {listing(theirs)}.",
        )


def _missing_classes(data: Dataset, counts: np.ndarray) -> Iterator[Problem]:
    for domain, row in zip(data.domains, counts, strict=True):
        if missing := [repr(data.classes[code]) for code in np.flatnonzero(row == 0)]:
            message = f"The domain {domain!r} has no images of {listing(missing, 10)}."
            yield Problem("missing_class", domain, message)
    for label, column in zip(data.classes, counts.T, strict=True):
        if np.count_nonzero(column) == 1:
            yield Problem(
                "class_in_one_domain",
                label,
                f"Only the domain {data.domains[column.argmax()]!r} has the class {label!r}. When "
                "it is held out the class cannot be learned, and its images count as errors.",
            )


def _label_shift(data: Dataset, counts: np.ndarray) -> Iterator[Problem]:
    totals = counts.sum(0)
    for domain, own in zip(data.domains, counts, strict=True):
        rest = totals - own
        here, there = own / own.sum(), rest / rest.sum()
        gaps = here - there
        if abs(gaps).sum() / 2 > LABEL_SHIFT and beyond_chance(np.stack([own, rest]), 0.05):
            code = abs(gaps).argmax()
            yield Problem(
                "label_shift",
                domain,
                f"Class shares differ in {domain!r}: {data.classes[code]!r} is {here[code]:.0%} "
                f"of it and {there[code]:.0%} of the rest. Prefer balanced accuracy, and expect "
                "less of methods that align domains.",
            )


def _giveaway(data: Dataset, counts: np.ndarray) -> Iterator[Problem]:
    counts = counts[counts.sum(1) > TINY]
    if len(counts) < 2:
        return
    blind, informed = counts.sum(0).max() / counts.sum(), counts.max(1).sum() / counts.sum()
    if informed > blind and informed - blind >= GIVEAWAY * (1 - blind):
        yield Problem(
            "domain_predicts_label",
            data.name,
            f"The domain gives away the label: guessing each domain's commonest class is right "
            f"for {informed:.0%} of the images, against {blind:.0%} without the domain. A model "
            "can learn the site in place of the class. Collect each class at each site.",
        )


def _spanning_groups(data: Dataset) -> Iterator[Problem]:
    if data.group is None:
        return
    homes = defaultdict(set)
    for group, domain in zip(data.group.codes.tolist(), data.domain.codes.tolist(), strict=True):
        homes[data.group.names[group]].add(data.domains[domain])
    for name, domains in homes.items():
        if len(domains) > 1:
            yield Problem(
                "group_spans_domains",
                name,
                f"The group {name!r} is in the domains {listing(map(repr, sorted(domains)))}, "
                "so holding out one of them does not make it unseen.",
            )
