"""A network's features and logits for rows of its data. Nothing here feeds back into training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unseen.deep.trained_network import features_and_logits
from unseen.deep.training.build import Built
from unseen.deep.training.scoring import outputs_for
from unseen.runs.results import accuracy_by_domain, protocol_accuracies


def by_domain(built: Built, rows: np.ndarray, forward: Callable[[Tensor], Tensor]) -> Tensor:
    """`forward` of these rows, with no batch that mixes domains."""
    network, feed, domains = built.network, built.examples.feed, built.data.domain.codes[rows]
    each = [outputs_for(network, feed, rows[domains == d], forward) for d in np.unique(domains)]
    return torch.cat(each)[domains.argsort(kind="stable").argsort()]


def outputs_of(built: Built, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def both(inputs: Tensor) -> Tensor:
        return torch.cat(features_and_logits(built.network, inputs, built.task), dim=1)

    found, classes = by_domain(built, rows, both).numpy(), len(built.task.classes)
    return found[:, :-classes], found[:, -classes:]


def accuracies_of(built: Built, rows: np.ndarray) -> dict[str, float]:
    predicted = by_domain(built, rows, built.network).argmax(1).numpy() if len(rows) else rows
    return accuracy_by_domain(built.data, rows, predicted, built.task.classes)


def every_accuracy(built: Built, step: int) -> dict[str, dict[str, float | None]]:
    split, (_, validated) = built.split, built.trainer.validate(step)
    outer = accuracies_of(built, split.extra.get("out", split.test[:0]))
    outer |= {built.task.domains[domain]: accuracy for domain, accuracy in validated.items()}
    return protocol_accuracies(accuracies_of(built, np.concatenate([split.train, split.test])), outer)
