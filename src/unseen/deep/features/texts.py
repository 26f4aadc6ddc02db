"""Phrases as points in an image-text backbone's feature space, computed once and cached."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.backbones.load import Backbone
from unseen.deep.backbones.pooling import OWN
from unseen.deep.backbones.text_tower import NoText, TextTower
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.files import fingerprint
from unseen.support.progress import log, progress
from unseen.support.row_store import ABSENT, RowStore

FORMAT = 1
"""Raise this whenever the text tower's results change."""
_PHRASES_AT_ONCE = 256


@dataclass(frozen=True)
class TextSpace:
    part: str
    """Which of `Backbone.parts` the phrases lie beside."""
    columns: slice
    embeddings: Tensor
    """A unit row for each phrase."""
    scale: float
    bias: float

    def logits(self, features: Tensor) -> Tensor:
        """How well each phrase fits each image, given the backbone's features as they come."""
        return self.scale * F.normalize(features[:, self.columns]) @ self.embeddings.T + self.bias


def embed_texts(backbone: Backbone, phrases: Sequence[str]) -> list[TextSpace]:
    """The phrases as each of the backbone's members that reads text understands them."""
    spaces = []
    for number, member in enumerate(backbone.members, 1):
        if member.text is None or not phrases:
            continue
        part = f"{number}:{OWN}" if backbone.joined else OWN
        try:
            rows = torch.from_numpy(_rows(member.text, phrases, member.parts[OWN].stop))
        except NoText as error:
            log.warning("%s, so class names are not used.", error)
            continue
        spaces.append(TextSpace(part, backbone.parts[part], rows[:, :-2], *rows[0, -2:].tolist()))
    return spaces


def _rows(tower: TextTower, phrases: Sequence[str], width: int) -> np.ndarray:
    """Each phrase's embedding, followed by the model's scale and bias."""
    folder = cache_folder("texts") / fingerprint(FORMAT, tower.key())
    store = RowStore(folder, (width + 2,), np.float32)
    digests = np.array([fingerprint(phrase) for phrase in phrases], "S32")
    with entry_lock(folder):
        absent = np.flatnonzero(store.find(digests).positions == ABSENT)
        absent = absent[np.unique(digests[absent], return_index=True)[1]]
        with progress("Embedding class names", len(absent)) as advance:
            for start in range(0, len(absent), _PHRASES_AT_ONCE):
                some = absent[start : start + _PHRASES_AT_ONCE]
                embeddings, *terms = tower.embed([phrases[index] for index in some])
                store.add(digests[some], np.hstack([embeddings, np.tile(terms, (len(some), 1))]))
                advance(len(some))
    found = store.find(digests)
    return found.read(found.positions)
