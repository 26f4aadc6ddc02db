"""A run's frozen encoder, and where it puts the class names. A warm cache spares loading it."""

import numpy as np

from unseen.data.dataset import Dataset
from unseen.encoders.frozen import FrozenEncoder
from unseen.learners.settings import Settings
from unseen.learners.task import Task
from unseen.linear.head import Anchors

_CAPTIONS = ("a photo of {}.", "{}", "this is a photo of a {}.", "an image showing {}.")
_MOST_CLASSES_FOR_ALL_CAPTIONS = 50


def encoder_for(settings: Settings) -> FrozenEncoder:
    from unseen.deep.features.encoders import frozen_encoder

    return frozen_encoder(settings)


def class_anchors(data: Dataset, task: Task) -> list[Anchors]:
    """Each class's description, or else its name, averaged over a few ways of captioning it."""
    from unseen.deep.features.encoders import class_directions

    classes, described = task.classes, data.descriptions
    captions = _CAPTIONS if len(classes) <= _MOST_CLASSES_FOR_ALL_CAPTIONS else _CAPTIONS[:1]
    names = [described.get(name) or " ".join(name.replace("_", " ").split()) for name in classes]
    phrases = [caption.format(name) for name in names for caption in captions]
    anchors = []
    for columns, directions in class_directions(task.settings, phrases):
        means = directions.reshape(len(names), len(captions), -1).mean(1)
        anchors.append(Anchors(columns, means / np.linalg.norm(means, axis=1, keepdims=True)))
    return anchors
