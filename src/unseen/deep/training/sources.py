"""The views of the training split that learners are given. No held-out row is in them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.backbones.adapters import Standardize
from unseen.deep.core import Anchors, FrozenSources, Sources
from unseen.deep.features.texts import embed_texts
from unseen.deep.randomness import seeded
from unseen.deep.training.build import Built
from unseen.deep.training.copies import restyled
from unseen.deep.training.examples import Labelled
from unseen.deep.training.own_code import code_hashes
from unseen.support.files import fingerprint

_CAPTIONS = ("a photo of {}.", "{}", "this is a photo of a {}.", "an image showing {}.")
_MOST_CLASSES_FOR_ALL_CAPTIONS = 50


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
        restyled=lambda most: restyled(built.data, built.task, train, most, examples.feed),
        batch=examples.batch,
        key=fingerprint(
            built.data.fingerprint_of(train.rows),
            (settings.image_size, settings.channels, settings.augment, settings.crop_size),
            *code_hashes((), settings).values(),
            None
            if built.task.inputs == "pixels"
            else "noise"
            if examples.feed.stands_in
            else frozen,
        ),
        seed=built.seed,
        device=examples.feed.device,
        folder=folder,
        warn=warn,
    )
    for method in methods:
        with seeded(sources.device, "prepare", built.seed, method.name):
            method.prepare(sources)


def frozen_sources(built: Built, examples: Labelled) -> FrozenSources:
    feed, standardize = built.examples.feed, built.network.encoder.normalize
    assert isinstance(standardize, Standardize)

    def copies(most: int) -> tuple[np.ndarray, Tensor]:
        rows, inputs = restyled(built.data, built.task, examples, most, feed)
        return rows, standardize(inputs).cpu()

    return FrozenSources(
        task=built.task,
        labels=examples.labels,
        domains=examples.domains,
        features=lambda rows: standardize(feed.plain(examples.rows[rows])).cpu(),
        scale=standardize.deviation.cpu(),
        parts=built.backbone.parts,
        anchors=lambda: class_anchors(built),
        restyled=copies,
    )


def class_anchors(built: Built) -> list[Anchors]:
    """Each class's description, or else its name, averaged over a few ways of captioning it."""
    classes, described = built.task.classes, built.data.descriptions
    captions = _CAPTIONS if len(classes) <= _MOST_CLASSES_FOR_ALL_CAPTIONS else _CAPTIONS[:1]
    names = [described.get(name) or " ".join(name.replace("_", " ").split()) for name in classes]
    phrases = [caption.format(name) for name in names for caption in captions]
    return [
        Anchors(space.columns, F.normalize(space.embeddings.unflatten(0, (len(names), -1)).mean(1)))
        for space in embed_texts(built.backbone, phrases)
    ]
