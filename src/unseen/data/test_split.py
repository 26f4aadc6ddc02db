"""The data's own test split, on which nothing trains or validates."""

import re

import numpy as np

from unseen.data.dataset import Column, Dataset, Problem, column_of
from unseen.data.filters import matching_rows
from unseen.data.groups import domains_are_patients
from unseen.data.images.digests import DEEP
from unseen.data.images.sequences import joined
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
    if not data.test or not (both := {*_patients(data)} & {*_patients(data.test)}):
        return []
    shared = sorted(group for _, group in both)
    message = (
        f"The data's own split has images of {listing(map(repr, shared), 3)} both in training and "
        "in the test. `train` therefore also scores the test without them. With --use-test, all "
        "the images are split by group."
    )
    return [Problem("group_in_test", shared[0], message)]


def shares_patient(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """For each test image, whether its patient or other group has an image among these rows."""
    assert data.test is not None
    if domains_are_patients(data):
        return np.isin(data.test.domain.text(np.arange(len(data.test))), data.domain.text(rows))
    if data.group is None:
        return np.zeros(len(data.test), bool)
    if data.estimated_domains:  # the test images are in none of them
        assert data.test.group is not None
        return np.isin(data.test.group.text(np.arange(len(data.test))), data.group.text(rows))
    known = set(map(_patients(data).__getitem__, rows))
    return np.array([patient in known for patient in _patients(data.test)])


def with_test_images(data: Dataset) -> Dataset:
    """Its pictures, and then those of its test split. It is for finding copies, and no more."""
    assert data.test is not None
    parts = data, data.test

    def both(first: Column, second: Column) -> Column:
        return column_of([each.names[code] for each in (first, second) for code in each.codes])

    deep = [np.zeros(len(part), DEEP) if part.deep is None else part.deep for part in parts]
    return Dataset(
        name=data.name,
        images=joined(data.images, data.test.images),
        paths=data.paths + data.test.paths,
        digests=np.concatenate([part.digests for part in parts]),
        sizes=np.concatenate([part.sizes for part in parts]),
        label=both(data.label, data.test.label),
        domain=both(data.domain, data.test.domain),
        deep=None if all(part.deep is None for part in parts) else np.concatenate(deep),
    )


def _patients(data: Dataset) -> list[tuple[str, str]]:
    """Each image's, with its domain, since each site may number its patients from 1."""
    if data.group is None:
        return []
    pairs = zip(data.domain.codes.tolist(), data.group.codes.tolist(), strict=True)
    return [(data.domains[domain], data.group.names[group]) for domain, group in pairs]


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
