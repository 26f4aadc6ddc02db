"""How two encoders' features relate, and how much of the domain a feature gives away."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

_PAIRINGS = 10


def cosines(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Cosines between two encoders' features of the same images, row for row.

    `random_pairs` is Table 3's measure. Features with a sign can cancel in it, so its absolute
    form is given too. `same_image` is what the disentangling loss lowers.
    """
    first, second = normalize(first), normalize(second)
    random = np.random.default_rng(0)
    paired = np.concatenate(
        [(first * random.permutation(second)).sum(1) for _ in range(_PAIRINGS)], dtype=float
    )
    return {
        "random_pairs": float(paired.mean()),
        "random_pairs_absolute": float(np.abs(paired).mean()),
        "same_image": float(np.abs((first * second).sum(1)).mean()),
    }


def centroid_entropy(
    train: np.ndarray, train_domains: np.ndarray, scored: np.ndarray, scored_domains: np.ndarray
) -> float:
    """Eq. 13: the cross-entropy of guessing the domain from the distance to each one's centroid."""
    domains = np.unique(train_domains)
    centroids = [train[train_domains == domain].mean(0) for domain in domains]
    known = np.isin(scored_domains, domains)
    guesses = log_softmax(-cdist(scored[known], centroids), axis=1)
    truth = np.searchsorted(domains, scored_domains[known])
    return float(-guesses[np.arange(len(truth)), truth].mean())


def domain_probe(
    train: np.ndarray, train_domains: np.ndarray, scored: np.ndarray, scored_domains: np.ndarray
) -> float:
    """A linear probe's accuracy at naming the domain, over domains. Feature scale plays no part."""
    probe = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    with warnings.catch_warnings():
        # The accuracy settles long before the solver's tolerance is met.
        warnings.simplefilter("ignore", ConvergenceWarning)
        probe.fit(train, train_domains)
    return mean_over_domains(probe.predict(scored) == scored_domains, scored_domains)


def projection_energy(features: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """Eq. 12's ‖z U Σ‖² along each singular direction of `onto`, the strongest first.

    Rows of both have length 1 and the result is a mean over them, so its sum is a mean squared
    cosine: 0 for orthogonal encoders, whatever their scale.
    """
    _, strengths, directions = np.linalg.svd(normalize(onto), full_matrices=False)
    projected = normalize(features) @ directions.T * strengths
    return np.square(projected).mean(0) / len(onto)


def mean_over_domains(values: np.ndarray, domains: np.ndarray) -> float:
    return float(np.mean([values[domains == domain].mean() for domain in np.unique(domains)]))
