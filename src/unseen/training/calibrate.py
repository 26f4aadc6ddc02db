"""Calibrating a finished network, on source data alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unseen.inference.calibration import Calibration, Familiarity
from unseen.inference.model import descriptors
from unseen.training.build import Built
from unseen.training.examples import Labelled
from unseen.training.scoring import outputs_for

_IMAGES_FOR_CONFIDENCE = 10_000
_IMAGES_FOR_FAMILIARITY = 1000


def calibrate(built: Built) -> Calibration:
    train, validation = built.examples.train, built.examples.validation
    scored = sample_by_domain(validation, _IMAGES_FOR_CONFIDENCE)
    if not len(scored):
        return Calibration()
    describe = partial(descriptors, built.task, built.network)
    familiarity = Familiarity.fit(
        *(
            outputs_by_domain(
                built, part, sample_by_domain(part, _IMAGES_FOR_FAMILIARITY), describe
            )
            for part in (train, validation)
        )
    )
    logits = outputs_by_domain(built, validation, scored, built.network)
    return Calibration.fit(logits, torch.from_numpy(validation.labels[scored]), familiarity)


def sample_by_domain(examples: Labelled, most: int) -> np.ndarray:
    """At most `most` positions in `examples`, as evenly from the domains as can be, by domain."""
    known = np.flatnonzero((examples.labels >= 0) & (examples.domains >= 0))
    shuffled = np.random.default_rng(0).permutation(known)
    turn = np.zeros(len(shuffled), int)
    for domain in np.unique(examples.domains[known]):
        members = examples.domains[shuffled] == domain
        turn[members] = np.arange(members.sum())
    chosen = shuffled[np.argsort(turn, kind="stable")[:most]]
    return chosen[np.lexsort((chosen, examples.domains[chosen]))]


def outputs_by_domain(
    built: Built, examples: Labelled, chosen: np.ndarray, forward: Callable[[Tensor], Tensor]
) -> Tensor:
    """`forward` of a `sample_by_domain`, with no batch that mixes domains."""
    domains, feed = examples.domains[chosen], built.examples.feed
    return torch.cat(
        [
            outputs_for(built.network, feed, examples.rows[chosen[domains == domain]], forward)
            for domain in np.unique(domains)
        ]
    )
