"""Frozen features of strongly augmented training images.

A copy depends on its image's pixels and its number alone, so folds and seeds share the cache.
"""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image

from unseen.data.dataset import Dataset, Images
from unseen.data.images.decode import resize
from unseen.deep.augment import augment, draw_augmentation
from unseen.deep.core import Task
from unseen.deep.training.feed import Feed
from unseen.runs.labelled import Labelled

_VERSION = 1
"""Raise this when the strong augmentation changes."""
_MOST_COPIES_OF_AN_IMAGE = 4


@dataclass(frozen=True)
class _Copies:
    originals: Images
    rows: np.ndarray
    digests: np.ndarray
    side: int

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Image.Image:
        pixels = torch.tensor(resize(self.originals[int(self.rows[index])], self.side))
        draws = draw_augmentation(
            "strong", np.full((1, 2), self.side), int(self.digests[index], 16)
        )
        copy = augment("strong", pixels[None], draws, self.side)[0]
        return Image.fromarray((copy * 255).round().byte().permute(1, 2, 0).numpy())


def restyled(
    data: Dataset, task: Task, train: Labelled, most: int, feed: Feed
) -> tuple[np.ndarray, torch.Tensor]:
    """As `copies_of`, with the copies as the network takes them."""
    positions, copies = copies_of(data, task, train, most)
    return positions, feed.plain_of(copies)


def copies_of(data: Dataset, task: Task, train: Labelled, most: int) -> tuple[np.ndarray, Dataset]:
    """About `most` copies at most: their originals' positions in `train`, and the copies."""
    per_domain = max(1, most // max(2, len(task.domains)))
    positions, numbers = _choose(data.digests[train.rows], train, per_domain)
    rows, side = train.rows[positions], task.settings.image_size
    keyed = zip(data.pixel_keys[rows], numbers, strict=True)
    seeds = (b"%s %d %d" % (key, number, _VERSION) for key, number in keyed)
    digests = np.array([hashlib.sha256(seed).hexdigest()[:32] for seed in seeds], "S32")
    images, sizes = _Copies(data.images, rows, digests, side), np.full((len(rows), 2), side)
    in_eight_bits = replace(data.subset(rows), deep=None, rule=None, test=None)
    return positions, replace(in_eight_bits, images=images, digests=digests, sizes=sizes)


def _choose(digests: np.ndarray, train: Labelled, per_domain: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions and copy numbers. Classes take turns, and go round their images by digest."""
    chosen = []
    served = np.zeros(train.labels.max() + 1, int)
    for domain in np.unique(train.domains):
        queue = []
        labels = np.unique(train.labels[train.domains == domain])
        if len(labels) > per_domain:  # or the same classes would go without in every domain
            labels = labels[np.argsort(served[labels], kind="stable")[:per_domain]]
        served[labels] += 1
        for label in labels:
            members = np.flatnonzero((train.domains == domain) & (train.labels == label))
            members = members[np.argsort(digests[members], kind="stable")]
            turns = range(min(per_domain, len(members) * _MOST_COPIES_OF_AN_IMAGE))
            queue += [(turn, members[turn % len(members)], turn // len(members)) for turn in turns]
        chosen += sorted(queue, key=lambda entry: entry[0])[:per_domain]
    _, positions, numbers = np.array(chosen, dtype=np.int64).reshape(-1, 3).T
    return positions, numbers
