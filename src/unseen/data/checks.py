"""The faults in a data set that spoil a comparison, and a short account of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from unseen.data.dataset import Dataset, Problem
from unseen.data.names import near_matches
from unseen.support.errors import listing
from unseen.support.progress import log

TINY = 2
"""A class or domain of at most this many images is too small to divide."""
LABEL_SHIFT = 0.2
"""The total variation between a domain's class shares and the others' that is reported."""
GIVEAWAY = 0.5
"""The share of a blind guess's errors that knowing the domain must remove to be reported."""
AMBIGUITIES = frozenset({"multi_label", "decimal_labels", "unclear_split"})
"""The kinds of problem that say the data can be read in two ways."""
ABOUT_TRAINING = frozenset(
    {"tiny_class", "tiny_domain", "missing_class", "class_in_one_domain", "label_shift"}
    | {"domain_predicts_label", "group_spans_domains", "ungrouped", "unshared_classes"}
    | {"unclear_split", "unused_label", "unknown_label"}
)
"""The kinds of problem that do not bear on scoring a finished model."""
_BAD_ROWS = {"unreadable", "missing_file", "ambiguous_file", "long_row", "spreadsheet_error"}
_BAD_ROWS |= {"empty_label", "empty_domain", "not_a_number", "unknown_grade"}
_BAD_ROWS_SHOWN = 20
_MANY_DOMAINS = 10
_WARNINGS_PER_KIND = 2


def find_problems(data: Dataset) -> list[Problem]:
    counts = data.counts()
    problems = [*_duplicates(data), *_tiny("domain", data.domains, counts.sum(1))]
    problems += _near_names("domains", data.domains, counts.sum(1))
    if data.target == "labels":
        positives = (data.truth == 1).sum(0)
        problems += _tiny("label", data.outputs, positives)
        problems += [*_near_names("labels", data.outputs, positives), *_labels_by_domain(data)]
    # Until the labels are known to be classes, each would only be reported as a tiny one.
    is_unclear = any(problem.kind in AMBIGUITIES - {"unclear_split"} for problem in data.problems)
    if data.target in ("class", "grade") and not is_unclear:
        problems += _tiny(data.target, data.classes, counts.sum(0))
        problems += _near_names("classes", data.classes, counts.sum(0))
        if len(data.domains) > 1:
            # Clusters of one collection cannot differ in spelling.
            if data.target == "class" and not data.estimated_domains:
                problems += _unshared_classes(data, counts)
            problems += [*_missing_classes(data, counts), *_label_shift(data, counts)]
            problems += _giveaway(data, counts)
    return [*problems, *_spanning_groups(data)]


def bad_rows(data: Dataset) -> list[Problem]:
    """The rows and files that were meant to be used, and cannot be."""
    return [problem for problem in data.problems if problem.kind in _BAD_ROWS and problem.left_out]


def refusal(data: Dataset, skip_bad: bool, for_training: bool = True) -> str | None:
    """Why this data cannot be used, with the way out as its last line; None if it can."""
    said = defaultdict(list)
    for problem in data.problems:
        if for_training or problem.kind not in ABOUT_TRAINING:
            said["ambiguity" if problem.kind in AMBIGUITIES else problem.kind].append(
                problem.message
            )
    if said["ambiguity"]:
        return "\n".join(said["ambiguity"])
    bad, usable = bad_rows(data), len(data) + len(data.test or ())
    if bad and not (skip_bad and usable):
        way_out = "Mend or remove those images" + ", or leave them out with --skip-bad" * bool(
            usable
        )
        way_out += "."
        if len(said["missing_file"]) > usable:
            way_out += " If the images lie in another folder, name it with --image-root."
        if said["empty_label"] and data.target == "class" and for_training:
            way_out += " If an empty label means that nothing was found, add --target labels."
        count = f"{len(bad)} of {len(bad) + usable} images cannot be used."
        return "\n".join([count, *summarise(bad, _BAD_ROWS_SHOWN), way_out])
    if not len(data):
        return (
            "Every usable image is in the test split, or is a copy of one there. "
            "To train on them all the same, add --use-test."
        )
    if apart := said["unshared_classes"]:
        way_out = (
            "If these are the same classes, give them one name in a --config file, as in "
            "`rename: {vogel: bird}`. If the folders are not DOMAIN/CLASS, name their levels, "
            "as in --levels class/group."
        )
        return "\n".join([*apart[:5], way_out])
    return None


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
            if column is data.label and data.target_values is not None:
                across += [plural] * bool((abs(np.diff(data.truth[pair], axis=0)) > 0).any())
            elif first != second:
                across.append(plural)
                details += f", in {plural} {second!r} and {first!r}"
        where = f"across {' and '.join(across)}" if across else "within a class"
        message = f"{data.paths[row]} has the same pixels as {data.paths[pair[0]]}{details}."
        yield Problem("duplicate", data.paths[row], f"Duplicate {where}: {message}", where)


def _tiny(kind: str, names: Sequence[str], totals: np.ndarray) -> Iterator[Problem]:
    for name, total in zip(names, totals, strict=True):
        if 0 < total <= TINY:
            yield Problem(
                "tiny_domain" if kind == "domain" else "tiny_class",
                name,
                f"The {kind} {name!r} has only {total} image{'s' * int(total > 1)}, too few "
                "to validate on. Held out, each is scored like any other image.",
            )


def _near_names(kind: str, names: Sequence[str], totals: np.ndarray) -> Iterator[Problem]:
    counts = dict(zip(names, totals.tolist(), strict=True))
    for rare, common in near_matches(counts):
        yield Problem(
            "similar_names",
            rare,
            f"{rare!r} ({counts[rare]} images) and {common!r} ({counts[common]}) are read as "
            f"two {kind}. If they are one, mend the name or join them with `rename`.",
        )


def _labels_by_domain(data: Dataset) -> Iterator[Problem]:
    for code, domain in enumerate(data.domains):
        truth, names = data.truth[data.domain.codes == code], np.array(data.outputs, object)
        is_unknown = np.isnan(truth).all(0)
        if unknown := list(map(repr, names[is_unknown])):
            message = (
                f"The domain {domain!r} does not record {listing(unknown, 10)}, so its images are "
                "left out of the loss and the score for that."
            )
            yield Problem("unknown_label", domain, message)
        if missing := list(map(repr, names[~is_unknown & ~(truth == 1).any(0)])):
            message = (
                f"The domain {domain!r} has no images of {listing(missing, 10)}. If nobody looked "
                "for that there, give each label a column of 1 and 0, and leave those cells empty."
            )
            yield Problem("missing_class", domain, message)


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
        if np.count_nonzero(column) == 1 and data.target == "class":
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
