"""Matching a site's labels to the classes of a finished model."""

from collections.abc import Sequence

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.names import NewNames, match_classes, renamed
from unseen.model.model import Model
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


def true_answers(
    model: Model, data: Dataset, rows: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """As `true_classes`, for any target. Grades are named and numbered as the data has them."""
    known, renames = model.classes, model.about.renames
    if data.target == "class":
        return true_classes(known, renames, data, rows)
    if data.target != "labels":
        return list(data.classes if model.target.has_classes else known), rows, data.truth[rows]
    renames = {} if data.class_renames else renames
    pairs = zip(
        match_classes(known, data.outputs, renames), renamed(data.outputs, renames), strict=True
    )
    others = [name for match, name in pairs if match is None and name]
    if len(others) == len(data.outputs):
        raise UserError(
            f"None of the data's labels ({listing(others)}) is among the model's "
            f"({listing(known)}). {RENAME}"
        )
    if others:
        log.warning("The model has no label %s, so that is left out. %s", listing(others), RENAME)
    truth = data.labels_as(known, renames)[rows]
    if (is_blank := np.isnan(truth).all(1)).any():
        log.warning("Left out %s whose labels are unknown.", counted(is_blank.sum(), "image"))
    return list(known), rows[~is_blank], truth[~is_blank]


def places_among(model: Model, names: Sequence[str]) -> np.ndarray:
    """Where each of the model's outputs is in the names that `true_answers` gives."""
    places = [place for place in match_classes(names, model.classes) if place is not None]
    if len(places) < len(model.classes) or places != sorted(places):
        raise UserError(
            f"The grades must include the model's, in this order: {listing(model.classes, 20)}. "
            "Mend --grades, or leave it out."
        )
    return np.array(places)
