"""Labels and numbers in a few categories, so that splits and samples can keep their mix."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

NO_LABEL = "none"
BINS = 5


def strata_of(truth: np.ndarray, outputs: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """Names and codes: each image's rarest label, or the fifth of the numbers that it is in."""
    if not len(truth):
        return (), np.zeros(0, np.int64)
    if truth.ndim == 2:
        present = truth == 1
        # The last column stands for no label, and is the commonest so that any other beats it.
        counts = np.where(present, present.sum(0, dtype=np.float32), np.float32(np.inf))
        rarest = np.column_stack([counts, np.full(len(truth), len(truth) + 1, np.float32)])
        used, codes = np.unique(rarest.argmin(1), return_inverse=True)
        return tuple([*outputs, NO_LABEL][code] for code in used), codes
    ordered = np.sort(truth)
    starts = np.unique(ordered[np.arange(BINS) * len(truth) // BINS])
    ranges = (ordered[[a, b - 1]] for a, b in pairwise([*ordered.searchsorted(starts), len(truth)]))
    names = (" to ".join(dict.fromkeys(f"{end:.10g}" for end in ends)) for ends in ranges)
    return tuple(names), starts.searchsorted(truth, "right") - 1
