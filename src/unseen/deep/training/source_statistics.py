"""Summing up a finished network's sources, for `adapt`."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.training.build import Built
from unseen.deep.training.examples import known
from unseen.deep.training.scoring import outputs_for
from unseen.linear.heads.parts.moments import equal_cells
from unseen.model.adaptation.statistics import Statistics
from unseen.model.corrected import read_out

_FROZEN_IMAGES = 4000
_TRAINED_IMAGES = 1000
_IMAGES_A_CLASS = 10


def source_statistics(built: Built) -> Statistics:
    task, sources = built.task, known(built.data, built.task, built.split.sources)
    frozen, classes = task.inputs == "features", len(task.classes)
    most = max(_FROZEN_IMAGES if frozen else _TRAINED_IMAGES, _IMAGES_A_CLASS * classes)
    # A weighted draw without replacement, in which a rare class keeps its images.
    turns = np.random.default_rng(0).random(len(sources))
    chosen = np.sort(
        (turns / equal_cells(sources.labels, sources.domains).numpy()).argsort()[:most]
    )
    labels = sources.labels[chosen].astype(np.int64)
    members = F.one_hot(torch.from_numpy(labels), classes)
    members = members * equal_cells(labels, sources.domains[chosen])[:, None]
    parts = list(built.backbone.parts.values()) if frozen else [slice(None)]
    return Statistics.fit(*features_and_logits(built, sources.rows[chosen]), members, parts)


def features_and_logits(built: Built, rows: np.ndarray) -> tuple[Tensor, Tensor]:
    """With no batch that mixes domains."""
    network, domains = built.network, built.data.domain.codes[rows]

    def both(inputs: Tensor) -> Tensor:
        return torch.cat(read_out(network, inputs, built.task.inputs == "features"), dim=1)

    by_domain = (rows[domains == domain] for domain in np.unique(domains))
    found = torch.cat([outputs_for(network, built.examples.feed, each, both) for each in by_domain])
    found, classes = found[domains.argsort(kind="stable").argsort()], len(built.task.classes)
    return found[:, :-classes], found[:, -classes:]
