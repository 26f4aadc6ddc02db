"""Images as dots in a plane, near each other where their features are."""

import numpy as np
from pydantic import BaseModel

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.splits import sample_of
from unseen.model.folder import open_model
from unseen.runs.stored import StoredRun

_FEWEST_IMAGES, _MOST_IMAGES = 12, 300
_PERPLEXITY = 30
_STEPS, _EARLY_STEPS = 300, 80


class Colouring(BaseModel):
    names: list[str]
    """Each image's site, or its class."""
    alike: float
    """The share of the images whose nearest neighbour, among the features, has the same."""
    by_chance: float


class FeatureMap(BaseModel):
    points: list[tuple[float, float]]
    """In a box of 100 by 100."""
    colourings: dict[str, Colouring]


def map_of(run: StoredRun, data: Dataset, device: str) -> FeatureMap | None:
    """Some of the images that the run used, so that their features are in the cache."""
    used = np.flatnonzero(sample_of(data, run.record.settings.most_images))
    rows = np.random.default_rng(0).permutation(used)[:_MOST_IMAGES]
    model = open_model(run.folder, device)
    features = model.embedding(model.read_data(decoded_with(data, model.about.intensity), rows))
    return feature_map(features, data.domain.text(rows), data.label.text(rows))


def feature_map(features: np.ndarray, sites: np.ndarray, labels: np.ndarray) -> FeatureMap | None:
    """t-SNE. None if the images are too few, or the model sees no difference between them."""
    count = len(features)
    if count < _FEWEST_IMAGES or features.shape[1] < 2 or not np.ptp(features, axis=0).any():
        return None
    centred = features - features.mean(0)
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    distances = 2 - 2 * (directions @ directions.T).astype(float)
    np.fill_diagonal(distances, np.inf)
    points, nearest = _tsne(distances).astype(float), distances.argmin(1)
    points = 3 + 94 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)

    def colouring(names: np.ndarray) -> Colouring:
        sizes = np.unique(names, return_counts=True)[1]
        chance = (sizes * (sizes - 1)).sum() / (count * (count - 1))
        alike = np.mean(names[nearest] == names)
        return Colouring(names=names.tolist(), alike=float(alike), by_chance=float(chance))

    colourings = {"site": colouring(sites), "class": colouring(labels)}
    return FeatureMap(points=points.round(1).tolist(), colourings=colourings)


def _tsne(distances: np.ndarray) -> np.ndarray:
    """Exact t-SNE (van der Maaten and Hinton, 2008). scikit-learn's is too slow for a report."""
    count = len(distances)
    beyond_nearest = (distances - distances.min(1, keepdims=True)).clip(max=1e6)
    log_precision = np.full((count, 1), 3.0)
    for step in 8 / 2 ** np.arange(1, 13):  # bisection, to give each image the same perplexity
        scaled = beyond_nearest * np.exp(log_precision)
        weights = np.exp(-scaled.clip(max=60))
        total = weights.sum(1, keepdims=True)
        entropy = np.log(total) + (weights * scaled).sum(1, keepdims=True) / total
        log_precision += step * np.sign(entropy - np.log(min(_PERPLEXITY, count / 4)))
    wanted = ((weights / total + (weights / total).T) / (2 * count)).astype(np.float32)

    points = np.random.default_rng(0).normal(0, 1e-4, (count, 2)).astype(np.float32)
    velocity = np.zeros_like(points)
    for turn in range(_STEPS):
        exaggeration, momentum = (4, 0.5) if turn < _EARLY_STEPS else (1, 0.8)
        squares = (points**2).sum(1)
        near = 1 / (1 + squares[:, None] + squares - 2 * points @ points.T)
        np.fill_diagonal(near, 0)
        pull = (exaggeration * wanted - near / near.sum()) * near
        velocity = momentum * velocity + count / exaggeration * (
            pull @ points - pull.sum(1)[:, None] * points
        )
        points += velocity
    return points
