"""Phrases as points in an image-text backbone's feature space, computed once and cached."""

from collections.abc import Sequence

import numpy as np

from unseen.deep.backbones.text_tower import TextTower
from unseen.encoders.graph import BUILDER
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.files import fingerprint
from unseen.support.progress import progress
from unseen.support.row_store import ABSENT, RowStore

_PHRASES_AT_ONCE = 256


def embed_texts(tower: TextTower, phrases: Sequence[str], width: int) -> np.ndarray:
    """A unit row for each phrase."""
    folder = cache_folder("texts") / fingerprint(BUILDER, tower.key())
    store = RowStore(folder, (width,), np.float32)
    digests = np.array([fingerprint(phrase) for phrase in phrases], "S32")
    with entry_lock(folder):
        absent = np.flatnonzero(store.find(digests).positions == ABSENT)
        absent = absent[np.unique(digests[absent], return_index=True)[1]]
        with progress("Embedding class names", len(absent)) as advance:
            for start in range(0, len(absent), _PHRASES_AT_ONCE):
                some = absent[start : start + _PHRASES_AT_ONCE]
                store.add(digests[some], tower.embed([phrases[index] for index in some]).numpy())
                advance(len(some))
    found = store.find(digests)
    return found.read(found.positions)
