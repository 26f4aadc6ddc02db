"""Scoring each source image with a head that was fitted without it."""

import numpy as np

from unseen.linear.head import FrozenSources, Head

FOLDS = 5
_MOST_SITE_FOLDS = 10


def cross_validated(
    head: Head, sources: FrozenSources, folds: np.ndarray, scored: np.ndarray
) -> np.ndarray:
    """The logits of the images at the positions `scored`, each from the other folds.

    A class that the other folds lack gets -inf. Where they have just one class, no head can be
    fitted, and all logits are -inf.
    """
    outputs = sources.classes if sources.values is None else sources.values.shape[1]
    logits = np.full((len(scored), outputs), -np.inf, np.float32)
    for fold in np.unique(folds[scored]):
        others, present = sources.only(folds != fold)
        if len(others.rows) and (len(present) > 1 or sources.values is not None):
            at = np.flatnonzero(folds[scored] == fold)
            solved = head.fit(others)
            logits[np.ix_(at, present)] = solved(sources.features(sources.rows[scored[at]]))
    return logits


def stratified_folds(units: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each image's fold. A unit, such as a patient, stays whole, and each cell is dealt evenly."""
    _, first, codes = np.unique(units, return_index=True, return_inverse=True)
    return cells[first].argsort(kind="stable").argsort()[codes] % FOLDS


def site_folds(domains: np.ndarray) -> np.ndarray:
    """Each image's fold: its site, or with many sites a group of them."""
    codes = np.unique(domains, return_inverse=True)[1]
    return np.bincount(codes).argsort(kind="stable").argsort()[codes] % _MOST_SITE_FOLDS
