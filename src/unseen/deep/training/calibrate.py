"""Calibrating a finished network, on source data alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from unseen.deep.training.build import Built
from unseen.deep.training.examples import Labelled
from unseen.deep.training.scoring import outputs_for
from unseen.linear.calibration import Calibration, Familiarity
from unseen.model.model import descriptors
from unseen.runs.plan import operating_point
from unseen.runs.record import Validation

_IMAGES_FOR_CONFIDENCE = 10_000
_IMAGES_FOR_FAMILIARITY = 1000


@dataclass(frozen=True)
class ValidationOutputs:
    """What a network that did not train on the validation images made of them."""

    logits: Tensor
    labels: Tensor
    familiarity: Familiarity | None


def validation_outputs(built: Built) -> ValidationOutputs | None:
    train, validation = built.examples.train, built.examples.validation
    scored = sample_by_domain(validation, _IMAGES_FOR_CONFIDENCE)
    if not len(scored):
        return None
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
    return ValidationOutputs(logits, torch.from_numpy(validation.labels[scored]), familiarity)


def calibrate(built: Built, outputs: ValidationOutputs | None) -> Calibration:
    point, examples = operating_point(built.task), built.examples
    if outputs is None:
        return Calibration(point=point)
    labels = np.concatenate([examples.train.labels, examples.validation.labels])
    counts = np.bincount(labels[labels >= 0])
    return Calibration.fit(outputs.logits, outputs.labels, outputs.familiarity, point, counts)


def validation_record(
    built: Built, outputs: ValidationOutputs | None, calibration: Calibration, copies: np.ndarray
) -> Validation | None:
    """`copies` has the row of a training image like each validation image, or else -1."""
    if outputs is None:
        return None
    labels, paths = outputs.labels.numpy(), built.data.paths
    right = labels[calibration.decide(calibration.probabilities(outputs.logits)) == labels]
    pairs = zip(built.split.validation, copies, strict=True)
    return Validation(
        images={name: int(np.sum(labels == c)) for c, name in enumerate(built.task.classes)},
        correct={name: int(np.sum(right == c)) for c, name in enumerate(built.task.classes)},
        copies={paths[row]: paths[copy] for row, copy in pairs if copy >= 0},
    )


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
