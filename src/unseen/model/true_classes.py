"""Matching a site's labels to the classes of a finished model."""

from collections.abc import Sequence

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.names import NewNames, match_classes, renamed
from unseen.support.errors import UserError, listing
from unseen.support.progress import log
from unseen.support.tables import counted

RENAME = (
    "If it knows them by other names, give those in a --config file, as in `rename: {vogel: bird}`."
)


def true_classes(
    known: Sequence[str], renames: NewNames, data: Dataset, rows: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The `known` classes followed by the data's others, the rows that count, and their classes.

    `renames` are those of training, and a class that they dropped is left out here too.
    """
    present, codes, sizes = np.unique(
        data.label.codes[rows], return_inverse=True, return_counts=True
    )
    given, renames = [data.classes[c] for c in present], {} if data.class_renames else renames
    matches, names = match_classes(known, given, renames), list(known)
    if all(match is None for match in matches):
        raise UserError(
            f"None of the data's classes ({listing(given)}) is among the model's "
            f"({listing(known)}). {RENAME}"
        )
    places = np.full(len(given), -1)
    for at, new_name in enumerate(renamed(given, renames)):
        if (match := matches[at]) is not None:
            places[at] = match
        elif new_name is None:
            images = counted(int(sizes[at]), "image")
            log.warning("Left out %s of %s, a class that training dropped.", images, given[at])
        else:
            names += [] if new_name in names else [new_name]
            places[at] = names.index(new_name)
    is_kept = places[codes] >= 0
    return names, rows[is_kept], places[codes][is_kept]
