"""The data's own test split, on which nothing trains or validates."""

import re

from unseen.data.dataset import Dataset, Problem
from unseen.data.filters import matching_rows
from unseen.data.names import header_key
from unseen.data.options import DataOptions
from unseen.data.readers.folder_names import is_test_name, is_training_name, says_test, split_named
from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.labels import mark_of
from unseen.data.renames import Renames
from unseen.support.errors import listing

_SPLIT = re.compile(r"(data|dataset|official|original)?(split|partition)(name|id)?")
_MAY_BE_SPLIT = {"set", "subset", "fold", "phase", "usage", "dataset", "traintest"}
_IS_TEST = re.compile(r"(is|in|for)(test(ing)?|holdout|heldout)(set|image)?|holdout|heldout")
_IS_TRAINING = re.compile(r"(is|in|for)train(ing)?(set|image)?")
_MOST_SPLITS = 20


def rows_to_test(found: Listing, options: DataOptions) -> list[bool] | None:
    """For each row, whether it is a test image. None if no row is, or if the user gave only such.

    If the table can be read in two ways, `found.problems` gets the reason to stop.
    """
    if options.use_test:
        return None
    if options.test_split:
        chosen = (
            matching_rows(found, "--test-split", column, values, Renames.of(options.rename, found))
            for column, values in options.test_split.items()
        )
        rows = list(map(any, zip(*chosen, strict=True)))
    else:
        rows = _by_names(found)
    return rows if any(rows) and not all(rows) else None


def groups_in_test(data: Dataset) -> list[Problem]:
    """A word on the patients that the data's own split has put on both sides."""
    if not data.test or not (both := _groups(data) & _groups(data.test)):
        return []
    shared = sorted(group for _, group in both)
    message = (
        f"The data's own split has images of {listing(map(repr, shared), 3)} both in training and "
        "in the test, so the test score is too high for new patients. With --use-test, all the "
        "images are split by group."
    )
    return [Problem("group_in_test", shared[0], message)]


def _groups(data: Dataset) -> set[tuple[str, str]]:
    """With their domains, since each site may number its patients from 1."""
    if data.group is None:
        return set()
    pairs = set(zip(data.domain.codes.tolist(), data.group.codes.tolist(), strict=True))
    return {(data.domains[domain], data.group.names[group]) for domain, group in pairs}


def _by_names(found: Listing) -> list[bool]:
    """A column of the table decides. Where it has none, the names of files and folders do."""
    by_place = [says_test(name) for name in found.splits or [""] * len(found.paths)]
    readings, doubts = {}, {}
    for title, cells in found.columns.items():
        names = sorted(set(cells) - {""})
        if found.roles.get(title, "domain") != "domain" or not 0 < len(names) <= _MOST_SPLITS:
            continue
        if (tested := _test_names(header_key(title), names)) is not None:
            pairs = zip(cells, by_place, strict=True)
            readings[title] = [cell in tested if cell else place for cell, place in pairs], tested
        elif len(names) > 1 and _is_doubtful(header_key(title), names):
            doubts[title] = set(names[-1:])
    readings = {t: r for t, r in readings.items() if _SPLIT.fullmatch(header_key(t))} or readings
    if len({tuple(rows) for rows, _ in readings.values()}) == 1:
        return next(iter(readings.values()))[0]
    doubts = {title: tested for title, (_, tested) in readings.items() if tested} or doubts
    if doubts and (readings or not any(by_place)):
        flags = (f"--test-split '{t}={','.join(sorted(names))}'" for t, names in doubts.items())
        message = (
            f"The table may mark a test split in {listing(map(repr, doubts))}, but it is not clear "
            f"which rows those are. Name them, as in {' or '.join(flags)}, or train on every row "
            "with --use-test."
        )
        found.problems.append(Problem("unclear_split", next(iter(doubts)), message))
    return by_place


def _test_names(key: str, names: list[str]) -> set[str] | None:
    """The values that mark test rows, or None if the column is not a split."""
    if _IS_TEST.fullmatch(key) or _IS_TRAINING.fullmatch(key):
        wanted = "yes" if _IS_TEST.fullmatch(key) else "no"
        marks = {name: mark_of(name) for name in names}
        return {name for name in names if marks[name] == wanted} if all(marks.values()) else None
    tested = set(filter(says_test, names))
    if _SPLIT.fullmatch(key) or key in _MAY_BE_SPLIT:
        return tested if tested or split_named(names) else None
    return tested if any(map(is_training_name, names)) and any(map(is_test_name, names)) else None


def _is_doubtful(key: str, names: list[str]) -> bool:
    """A split in numbers, as WILDS writes it, or a `test` that may be a result."""
    return bool(_SPLIT.fullmatch(key)) or (key == "test" and all(map(mark_of, names)))
