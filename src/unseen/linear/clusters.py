"""Spherical k-means in which no cluster is small enough to give away one image or patient."""

import numpy as np

FEWEST_MEMBERS = 5
_ROUNDS = 5


def cluster_means(points: np.ndarray, units: np.ndarray, most: int) -> np.ndarray:
    """The means of clusters of unit rows. Each has five `units`, or else there is only one."""
    count = max(1, min(len(points) // FEWEST_MEMBERS, most))
    means = points[np.random.default_rng(0).permutation(len(points))[:count]]
    for _ in range(_ROUNDS):
        means, sizes = _reassigned(points, units, means)
    while len(means) > 1 and sizes.min() < FEWEST_MEMBERS:
        # Only half of the small clusters go at a time, since the others may gain their images.
        dropped = (np.sum(sizes < FEWEST_MEMBERS) + 1) // 2
        means, sizes = _reassigned(points, units, means[np.argsort(sizes, kind="stable")[dropped:]])
    return means


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def _reassigned(
    points: np.ndarray, units: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One round of k-means: the new means, and the number of units in each cluster."""
    nearest = (points @ unit_rows(means).T).argmax(1)
    members = nearest == np.unique(nearest)[:, None]
    sizes = np.array([len(np.unique(units[cluster])) for cluster in members])
    return (members / members.sum(1, keepdims=True)).astype(points.dtype) @ points, sizes
