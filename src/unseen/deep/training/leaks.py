"""Images that a run is scored on, though it trained on their like. Nothing here feeds back."""

import numpy as np

from unseen.data.near_duplicates import copies_among, near_duplicates
from unseen.deep.training.build import Built
from unseen.presets import preset_named


def find_copies(built: Built) -> tuple[np.ndarray, np.ndarray]:
    """The row of a source image for each held-out one, and of a training image for each that
    validates, which shows the same; -1 where there is none."""
    data, split, settings = built.data, built.split, built.task.settings
    sources = np.concatenate([split.train, split.validation])
    rows = np.concatenate([sources, split.test])
    if data.role is not None or preset_named(settings.preset).paper:
        pairs = np.zeros((0, 2), int)  # a protocol's splits are what they are
    elif built.task.inputs == "features":
        feed, key = built.examples.feed, built.backbone.key
        pairs = near_duplicates(data, rows, lambda some: feed.plain(some).cpu().numpy(), key)
    else:
        pairs = near_duplicates(data, rows)
    return (
        copies_among(data, pairs, split.test, sources),
        copies_among(data, pairs, split.validation, split.train),
    )
