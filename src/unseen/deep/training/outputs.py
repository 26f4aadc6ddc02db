"""A network's features and logits for rows of its data. Nothing here feeds back into training."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from unseen.deep.stage_summaries import can_summarize
from unseen.deep.trained_network import features_and_logits
from unseen.deep.training.build import Training
from unseen.deep.training.scoring import outputs_for
from unseen.runs.results import protocol_accuracies, scores_by_domain


def by_domain(training: Training, rows: np.ndarray, forward: Callable[[Tensor], Tensor]) -> Tensor:
    """`forward` of these rows, with no batch that mixes domains."""
    network, feed, domains = training.network, training.feed, training.data.domain.codes[rows]
    each = [outputs_for(network, feed, rows[domains == d], forward) for d in np.unique(domains)]
    return torch.cat(each)[domains.argsort(kind="stable").argsort()]


def outputs_of(training: Training, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def both(inputs: Tensor) -> Tensor:
        network, task = training.network, training.task
        return torch.cat(
            features_and_logits(network, inputs, task, can_summarize(network, task)), 1
        )

    found, classes = by_domain(training, rows, both).numpy(), len(training.task.classes)
    return found[:, :-classes], found[:, -classes:]


def accuracies_of(training: Training, rows: np.ndarray) -> dict[str, float]:
    if not len(rows):
        return {}
    logits = by_domain(training, rows, training.network).numpy()
    return scores_by_domain(training.data, rows, logits, training.task.classes)


def every_accuracy(training: Training, step: int) -> dict[str, dict[str, float | None]]:
    split, (_, validated) = training.split, training.trainer.validate(step)
    outer = accuracies_of(training, split.extra.get("out", split.test[:0]))
    outer |= {training.task.domains[domain]: accuracy for domain, accuracy in validated.items()}
    return protocol_accuracies(
        accuracies_of(training, np.concatenate([split.train, split.test])), outer
    )
