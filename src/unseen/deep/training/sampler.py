"""Which training images make up each step's batch."""

from functools import lru_cache

import numpy as np

from unseen.learners.settings import Settings
from unseen.support.seeds import derive_seed


class Sampler:
    """Draws positions in the training split, ordered by domain, from a seed and a step alone."""

    def __init__(self, labels: np.ndarray, domains: np.ndarray, settings: Settings) -> None:
        self._settings = settings
        self._domains = domains
        self._members = [np.flatnonzero(domains == domain) for domain in np.unique(domains)]
        self._cumulative = []
        for members in self._members:
            weights = np.ones(len(members))
            if settings.sampling == "balanced":
                weights /= np.bincount(labels[members])[labels[members]]
            running = weights.cumsum()
            self._cumulative.append(running / running[-1])

    def draw(self, seed: int, step: int) -> np.ndarray:
        if self._settings.sampling == "pooled":
            return self._next_of_pass(seed, step)
        random = np.random.default_rng(derive_seed("batch", seed, step))
        chosen = np.arange(len(self._members))
        if len(chosen) > self._settings.domains_per_step:
            chosen = np.sort(random.permutation(chosen)[: self._settings.domains_per_step])
        draws = random.random((len(chosen), self._settings.batch_size))
        return np.concatenate(
            [
                self._members[domain][self._cumulative[domain].searchsorted(points)]
                for domain, points in zip(chosen, draws, strict=True)
            ]
        )

    def _next_of_pass(self, seed: int, step: int) -> np.ndarray:
        count, size = len(self._domains), self._settings.batch_size
        epoch, batch = divmod(step, max(1, count // size))
        picked = _order(count, derive_seed("pass", seed, epoch))[batch * size : (batch + 1) * size]
        return picked[np.argsort(self._domains[picked], kind="stable")]


@lru_cache(maxsize=2)
def _order(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)
