"""Grades: classes that have an order."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from unseen.data.names import match_classes
from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.numbers import number_in
from unseen.data.readers.targets.truth import Truth
from unseen.support.errors import UserError, listing

_ONE_NUMBER = re.compile(r"(\D*)(\d+(?:[.,]\d+)?)(\D*)")


def read_grades(found: Listing, grades: Sequence[str] | None) -> Truth:
    """Codes in the order of `grades`, or else of the numbers in the names."""
    names = sorted(set(found.labels) - {""})
    order = list(grades or _by_number(names))
    codes = {name: match_classes(order, [name])[0] for name in names}
    for row, name in enumerate(found.labels):
        if name and codes[name] is None:
            cause = f"{name!r} is not among the grades {listing(order, 10)}"
            found.faults.setdefault(row, ("unknown_grade", cause))
    values = np.array([codes.get(name) or 0 for name in found.labels], np.int64)
    return Truth(values, tuple(order))


def _by_number(names: list[str]) -> list[str]:
    """For `2`, `grade 2` and `2 - moderate`. A stray word among them is left to be a bad row."""
    by_prefix: dict[str, dict[str, float]] = defaultdict(dict)
    for name in names:
        if (number := number_in(name)) is not None:
            by_prefix[""][name] = number
        elif match := _ONE_NUMBER.fullmatch(name):
            by_prefix[match[1].lower()][name] = float(match[2].replace(",", "."))
    numbers = max(by_prefix.values(), key=len, default={})
    if names and (len(set(numbers.values())) < len(numbers) or 2 * len(numbers) <= len(names)):
        raise UserError(
            f"The order of the grades {listing(map(repr, names), 10)} is not known. List them from "
            "the lowest to the highest, as in --grades none,mild,severe."
        )
    return sorted(numbers, key=numbers.__getitem__)
