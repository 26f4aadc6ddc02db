"""Leaving the tiles out of a model where they show nothing that the square does not.

They would only add noise, which is worst at a site with another resolution, and triple the cost.
"""

from dataclasses import replace

import numpy as np

from unseen.encoders.frozen import FrozenEncoder, side_by_side
from unseen.encoders.views.tiles import Tiles
from unseen.linear.cross_validation import cross_validated
from unseen.linear.head import FrozenSources, Head

_MOST_IMAGES = 1500


def without_idle_tiles(encoder: FrozenEncoder, head: Head, sources: FrozenSources) -> FrozenEncoder:
    """Tiles go if the square finds every class clearly better, in cross-validation."""
    *others, last = encoder.members
    if not isinstance(last, Tiles):
        return encoder
    square, count = side_by_side(others), len(sources.rows)
    some, _ = sources.only(np.random.default_rng(0).permutation(count) < _MOST_IMAGES)
    in_square = _correlations(head, some, square, slice(square.width))
    in_tiles = _correlations(head, some, last, slice(square.width, None))
    standard_error = len(some.rows) ** -0.5
    return square if np.all(in_square > in_tiles + standard_error) else encoder


def _correlations(
    head: Head, sources: FrozenSources, encoder: FrozenEncoder, columns: slice
) -> np.ndarray:
    """For each class, between having it and its score from these columns alone."""
    assert sources.folds is not None
    alone = replace(
        sources,
        features=lambda rows: sources.features(rows)[:, columns],
        parts=list(encoder.parts.values()),
        own=encoder.summarised_outputs,
        anchors=(),
    )
    logits = cross_validated(head, alone, sources.folds, np.arange(len(sources.rows)))
    scored = np.isfinite(logits).all(1)
    if not scored.any():
        return np.zeros(sources.classes)
    scores = logits[scored] - logits[scored].mean(1, keepdims=True)
    has = np.eye(sources.classes)[sources.labels[scored]]
    scores, has = scores - scores.mean(0), has - has.mean(0)
    return (scores * has).sum(0) / np.sqrt((scores**2).sum(0) * (has**2).sum(0) + 1e-12)
