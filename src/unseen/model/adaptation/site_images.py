"""A site's images as the first model reads them. An adapted model keeps them, to be added to."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from unseen.data.images.decode import Unreadable
from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.model.adaptation.rule import Points
from unseen.model.adaptation.statistics import Statistics
from unseen.model.batches import decoded_batches
from unseen.model.model import Model
from unseen.support.files import require_format
from unseen.support.progress import progress

FORMAT = 1
SITE_FILE = "site.safetensors"
NO_LABEL = -1


@dataclass(frozen=True)
class SiteImages:
    features: Tensor
    logits: Tensor
    labels: Tensor
    hashes: Tensor
    """Of the pixels."""
    groups: Tensor
    """Images with the same number are not independent."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: np.ndarray | Tensor) -> "SiteImages":
        return SiteImages(*(column[chosen] for column in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence["SiteImages"]) -> "SiteImages":
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def labelled(self) -> "SiteImages":
        return self[self.labels != NO_LABEL]

    @property
    def unlabelled(self) -> "SiteImages":
        return self[self.labels == NO_LABEL]

    def distinct(self) -> "SiteImages":
        """Each image once: the first copy that has a label, or else the first."""
        order = (self.labels == NO_LABEL).numpy().argsort(kind="stable")
        return self[np.sort(order[np.unique(self.hashes.numpy()[order], return_index=True)[1]])]

    def points(self, statistics: Statistics) -> Points:
        return Points(statistics.whiten(self.features), self.logits)

    def save(self, folder: Path) -> None:
        save_tensors(folder / SITE_FILE, vars(self), {"site_format": str(FORMAT)})

    @classmethod
    def load(cls, folder: Path) -> "SiteImages":
        tensors, header = load_tensors(folder / SITE_FILE)
        require_format(folder / SITE_FILE, int(header["site_format"]), FORMAT)
        return cls(**tensors)


@torch.no_grad()
def read_site(
    model: Model,
    read: Callable[[int], Image.Image],
    rows: Sequence[int],
    labels: Sequence[int] | None = None,
    groups: Sequence[str] | None = None,
) -> tuple[list[SiteImages], list[Unreadable]]:
    """The images `read(row)` in batches, and why some could not be read."""
    batches, unreadable = [], dict[int, Unreadable]()
    with progress("Reading the site's images", len(rows)) as advance:
        for positions, pixels in decoded_batches(model, read, rows, unreadable, advance):
            features, logits = model.first_outputs(pixels.to(model.device) / 255)
            hashes = [_hashed(image.numpy().tobytes()) for image in pixels]
            units = [_hashed(ascii(groups[at]).encode()) for at in positions] if groups else hashes
            classes = [labels[at] if labels else NO_LABEL for at in positions]
            numbers = map(torch.tensor, (classes, hashes, units))
            batches.append(SiteImages(features.float().cpu(), logits.float().cpu(), *numbers))
    return batches, list(unreadable.values())


def _hashed(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:7])
