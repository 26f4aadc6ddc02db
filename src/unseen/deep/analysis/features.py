"""What a finished run's encoders make of a bounded sample of its sources."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unseen.data.dataset import Dataset
from unseen.deep.analysis.measures import mean_over_domains
from unseen.deep.core import Batch, Step
from unseen.deep.core.setup import CLASS_ENCODER
from unseen.deep.methods.poem import DOMAIN_ENCODER, Poem, factor_encoder
from unseen.deep.training.build import Training
from unseen.deep.training.outputs import by_domain
from unseen.deep.training.rebuild import reopen
from unseen.runs.labelled import Labelled
from unseen.runs.stored import StoredRun

_IMAGES_PER_DOMAIN = 1000
_MOST_IMAGES = 5000


@dataclass(frozen=True)
class Features:
    """`fitted` images come from the training split, and `scored` ones from validation."""

    fitted: np.ndarray
    """The class encoder's features."""
    fitted_domains: np.ndarray
    scored: dict[str, np.ndarray]
    """Each encoder's features."""
    scored_domains: np.ndarray
    scored_labels: np.ndarray
    accuracy: dict[str, float | None]
    """Each encoder's accuracy at its own task, as a mean over the source domains."""
    curves: list[dict[str, Any]]


def features_of(run: StoredRun, data: Dataset, device: str) -> Features:
    training = reopen(run, data, device)
    train, validation = training.trainer.loader.train, training.trainer.loader.validation
    most = min(_MOST_IMAGES, _IMAGES_PER_DOMAIN * len(training.task.domains))
    fitted, scored = sample_by_domain(train, most), sample_by_domain(validation, most)
    if not len(scored):
        validation, fitted, scored = train, fitted[::2], fitted[1::2]

    network, domains = training.network, validation.domains[scored]
    features = {CLASS_ENCODER: by_domain(training, validation.rows[scored], network.embed)}
    accuracy = {CLASS_ENCODER: run.outcome.source_accuracy}
    for name, head, truth in _further_tasks(training, validation):
        encode = partial(_encode, training, name)
        features[name] = by_domain(training, validation.rows[scored], encode)
        with torch.no_grad():
            guesses = head(features[name].to(training.feed.device)).argmax(1).cpu().numpy()
        right = guesses == truth[scored]
        accuracy[name] = None if validation is train else mean_over_domains(right, domains)
    return Features(
        by_domain(training, train.rows[fitted], network.embed).numpy(),
        train.domains[fitted],
        {name: rows.numpy() for name, rows in features.items()},
        domains,
        validation.labels[scored],
        accuracy,
        run.metrics(),
    )


def sample_by_domain(examples: Labelled, most: int) -> np.ndarray:
    """At most `most` positions in `examples`, ordered by domain. The domains take turns."""
    usable = np.flatnonzero((examples.labels >= 0) & (examples.domains >= 0))
    shuffled = np.random.default_rng(0).permutation(usable)
    turns = np.zeros(len(shuffled), int)
    for domain in np.unique(examples.domains[usable]):
        members = examples.domains[shuffled] == domain
        turns[members] = np.arange(members.sum())
    chosen = shuffled[np.argsort(turns, kind="stable")[:most]]
    return chosen[np.lexsort((chosen, examples.domains[chosen]))]


def _further_tasks(
    training: Training, examples: Labelled
) -> list[tuple[str, torch.nn.Module, np.ndarray]]:
    """Each of POEM's other encoders, with its head and its labels."""
    labels = {factor_encoder(name): values for name, values in examples.factors.items()}
    labels[DOMAIN_ENCODER] = examples.domains
    return [
        (name, head, labels[name])
        for method in training.trainer.recipe
        if isinstance(method, Poem)
        for name, head in zip(method.outputs, method.heads, strict=True)
    ]


def _encode(training: Training, encoder: str, inputs: Tensor) -> Tensor:
    # An encoder reads no label, and these inputs all come from one domain.
    blank = torch.zeros(len(inputs), dtype=torch.long, device=inputs.device)
    batch = Batch(inputs, blank, blank, (len(inputs),))
    return Step(0, batch, training.trainer.setup).encoded(encoder).features
