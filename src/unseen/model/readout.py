"""What a model makes of some images, before any decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unseen.data.images.decode import Unreadable
from unseen.support.progress import log


@dataclass(frozen=True)
class Readout:
    """A row for each image."""

    features: np.ndarray
    logits: np.ndarray
    """Before calibration."""
    first_logits: np.ndarray
    """As they were before any adapting."""
    digests: np.ndarray
    unreadable: dict[int, Unreadable]
    """By position. These rows hold NaN."""

    @classmethod
    def gathered(
        cls,
        batches: Sequence[tuple[np.ndarray, "Readout"]],
        count: int,
        unreadable: dict[int, Unreadable],
        classes: int,
    ) -> "Readout":
        """All of `count` images in order, from batches with their positions."""

        def rows(name: str) -> np.ndarray:
            width = getattr(batches[0][1], name).shape[1] if batches else classes
            whole = np.full((count, width), np.nan, np.float32)
            for positions, batch in batches:
                whole[positions] = getattr(batch, name)
            return whole

        digests = np.zeros(count, "S32")
        for positions, batch in batches:
            digests[positions] = batch.digests
        return cls(rows("features"), rows("logits"), rows("first_logits"), digests, unreadable)


def refuse_unreadable(errors: Mapping[int, Unreadable], skip_bad: bool = False) -> None:
    for _, error in sorted(errors.items()):
        if not skip_bad:
            raise error
        log.warning("%s", error)


def short_hashes(digests: np.ndarray) -> np.ndarray:
    """The first 60 bits of each digest, as `Model.trained_on` holds them."""
    return np.array([int(digest[:15] or b"0", 16) for digest in digests.tolist()], np.int64)
