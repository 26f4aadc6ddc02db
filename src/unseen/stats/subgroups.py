"""Dividing images by a column of the user's table."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

MOST_SUBGROUPS = 20
_MOST_UNBINNED = 6
_BINS = 4
_NUMERIC_SHARE = 0.9
_EMPTY, _OTHERS = "(empty)", "(all others)"


def subgroups_of(values: Sequence[str]) -> dict[str, np.ndarray]:
    """Each subgroup's positions. Numbers are cut into quarters; text among them stays text."""
    names = np.array([value or _EMPTY for value in values], object)
    numbers = pd.to_numeric(pd.Series(values).str.replace(",", "."), errors="coerce").to_numpy()
    is_number, found = np.isfinite(numbers), {}
    is_numeric = is_number.sum() >= _NUMERIC_SHARE * np.sum(names != _EMPTY)
    if is_numeric and len(np.unique(numbers[is_number])) > _MOST_UNBINNED:
        edges = np.quantile(numbers[is_number], np.arange(1, _BINS) / _BINS, method="lower")
        bins = np.where(is_number, np.searchsorted(edges, numbers), -1)
        for rows in (np.flatnonzero(bins == number) for number in np.unique(bins[is_number])):
            ends = names[rows[numbers[rows].argmin()]], names[rows[numbers[rows].argmax()]]
            found[" to ".join(dict.fromkeys(ends))] = rows
        names[is_number] = ""
    sizes = Counter(filter(None, names))
    if len(sizes) > MOST_SUBGROUPS:
        names[np.isin(names, [name for name, _ in sizes.most_common()[MOST_SUBGROUPS - 1 :]])] = (
            _OTHERS
        )
    order = np.argsort(numbers, kind="stable") if is_numeric else np.argsort(names, kind="stable")
    for name in sorted(dict.fromkeys(filter(None, names[order])), key=(_OTHERS, _EMPTY).count):
        found[name] = np.flatnonzero(names == name)
    return found
