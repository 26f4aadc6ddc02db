"""DIR's two kinds of alignment between domains' features, and its PCA figure (Fig. 4)."""

from collections.abc import Sequence
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from unseen.deep.analysis.figures import draw_pca

_MOST_DOMAINS = 12
_ROWS_PER_DOMAIN = 300


def alignment(
    features: np.ndarray,
    labels: np.ndarray,
    domains: np.ndarray,
    names: Sequence[str],
    folder: Path,
    figure: str = "pca.png",
) -> dict[str, Any]:
    """Measure both alignments, and draw the figure into `folder`. `domains` index `names`.

    `marginal_gap` compares p(z|d): it is the energy distance between two domains as a share of
    their mean distance. `conditional_gap` compares p(y|z,d): it is the accuracy that a nearest
    neighbour loses when it must come from another domain. Both are 0 for aligned domains, at
    most 1, averaged over pairs, and None with fewer than two domains.
    """
    groups = _sample(domains)
    measures: dict[str, Any] = dict.fromkeys(
        ["marginal_gap", "conditional_gap", "within_domain_accuracy", "cross_domain_accuracy"]
    )
    if not groups:
        return measures
    draw_pca(
        folder / figure, features, labels, {names[code]: rows for code, rows in groups.items()}
    )
    if len(groups) < 2:
        return measures

    def nearest_accuracy(asked: np.ndarray, known: np.ndarray) -> float:
        distances = cdist(features[asked], features[known])
        distances[asked[:, None] == known] = np.inf
        return float(np.mean(labels[known][distances.argmin(1)] == labels[asked]))

    members = list(groups.values())
    gaps = [_energy_share(features[a], features[b]) for a, b in combinations(members, 2)]
    within = float(np.mean([nearest_accuracy(rows, rows) for rows in members]))
    across = float(np.mean([nearest_accuracy(a, b) for a, b in permutations(members, 2)]))
    values = [max(float(np.mean(gaps)), 0.0), max(within - across, 0.0), within, across]
    return dict(zip(measures, values, strict=True))


def _sample(domains: np.ndarray) -> dict[int, np.ndarray]:
    """Some rows of each of the largest domains. One row alone has no spread to compare."""
    codes, counts = np.unique(domains, return_counts=True)
    largest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_DOMAINS])
    random = np.random.default_rng(0)
    return {
        int(code): random.permutation(np.flatnonzero(domains == code))[:_ROWS_PER_DOMAIN]
        for code in codes[largest[counts[largest] > 1]]
    }


def _energy_share(first: np.ndarray, second: np.ndarray) -> float:
    between = cdist(first, second).mean()
    within = (pdist(first).mean() + pdist(second).mean()) / 2
    return float(1 - within / between) if between else 0.0
