"""The views of the training split that learners are given. No held-out row is in them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import Tensor

from unseen.core import FrozenSources, Sources
from unseen.support.files import fingerprint
from unseen.support.randomness import seeded
from unseen.training.build import Built
from unseen.training.copies import restyled


def prepare(built: Built, folder: Path, warn: Callable[[str], None]) -> None:
    """Let each method learn from the training split, before the first step."""
    methods = built.recipe.overriding("prepare")
    if not methods:
        return
    settings, examples, train = built.task.settings, built.examples, built.examples.train
    frozen = (built.backbone.key, settings.train_from, [m.fast for m in built.backbone.members])
    sources = Sources(
        labels=train.labels,
        domains=train.domains,
        inputs=lambda rows: examples.feed.plain(train.rows[rows]),
        augmented=lambda rows, seed: examples.feed.augmented(train.rows[rows], seed),
        batch=examples.batch,
        key=fingerprint(
            built.data.fingerprint_of(train.rows),
            (settings.image_size, settings.channels, settings.augment, settings.crop_size),
            None if built.task.inputs == "pixels" else frozen,
        ),
        seed=built.seed,
        device=examples.feed.device,
        folder=folder,
        warn=warn,
    )
    for method in methods:
        with seeded(sources.device, "prepare", built.seed, method.name):
            method.prepare(sources)


def frozen_sources(built: Built) -> FrozenSources:
    feed, train = built.examples.feed, built.examples.train
    standardize = built.network.encoder.normalize

    def copies(most: int) -> tuple[np.ndarray, Tensor]:
        rows, inputs = restyled(built.data, built.task, built.backbone, train, most, feed.device)
        return rows, standardize(inputs).cpu()

    return FrozenSources(
        task=built.task,
        labels=train.labels,
        domains=train.domains,
        features=lambda rows: standardize(feed.plain(train.rows[rows])).cpu(),
        restyled=copies,
    )
