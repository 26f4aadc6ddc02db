"""Images as dots in a plane, near each other where their features are."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel

from unseen.report.charts import MOST_LINES

_FEWEST_IMAGES = 12
_DIMENSIONS = 30
_STEPS = 350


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

    def dots(self, by: str) -> Iterator[tuple[str, list[tuple[float, float]]]]:
        """The points of each name. Where colours run out, the rarest names share the last."""
        names = self.colourings[by].names
        counts = Counter(names)
        own = {name for name, _ in counts.most_common(MOST_LINES - (len(counts) > MOST_LINES))}
        named = list(zip(names, self.points, strict=True))
        for name in sorted(own):
            yield name, [point for each, point in named if each == name]
        if rest := [point for each, point in named if each not in own]:
            yield f"{len(counts) - len(own)} others", rest


def feature_map(features: np.ndarray, sites: np.ndarray, labels: np.ndarray) -> FeatureMap | None:
    """t-SNE. None if the images are too few, or the model sees no difference between them."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import normalize

    count = len(features)
    if count < _FEWEST_IMAGES or features.shape[1] < 2 or not np.ptp(features, axis=0).any():
        return None
    directions = normalize(features - features.mean(0))
    reduced = PCA(min(_DIMENSIONS, *features.shape), random_state=0).fit_transform(directions)
    tsne = TSNE(perplexity=min(30, count / 4), max_iter=_STEPS, method="exact", random_state=0)
    points = tsne.fit_transform(reduced).astype(float)
    points = 3 + 94 * (points - points.min(0)) / np.ptp(points, axis=0).clip(1e-9)
    nearest = NearestNeighbors(n_neighbors=1).fit(directions).kneighbors()[1][:, 0]

    def colouring(names: np.ndarray) -> Colouring:
        sizes = np.unique(names, return_counts=True)[1]
        chance = (sizes * (sizes - 1)).sum() / (count * (count - 1))
        alike = np.mean(names[nearest] == names)
        return Colouring(names=names.tolist(), alike=float(alike), by_chance=float(chance))

    colourings = {"site": colouring(sites), "class": colouring(labels)}
    return FeatureMap(points=points.round(1).tolist(), colourings=colourings)
