"""Telling images of the kind that a model was trained on from images of another kind."""

from dataclasses import dataclass, replace

import numpy as np

_FEWEST = 5


@dataclass(frozen=True)
class InputCheck:
    columns: list[list[int]]
    centres: np.ndarray
    limit: float
    origin: np.ndarray | None = None
    neighbours: int = 1

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        domains: np.ndarray,
        groups: np.ndarray | None,
        own: list[slice],
        unrelated: np.ndarray,
    ) -> "InputCheck | None":
        """`own` has each backbone's own output, and `unrelated` the features of the made-up
        pictures. None if there are too few images."""
        if len(features) < 2 * _FEWEST:
            return None
        columns = [list(part.indices(features.shape[1])[:2]) for part in own]
        check = cls(columns, np.empty(0), np.inf)
        check = replace(check, centres=_unit(check.directions(features).mean(0, keepdims=True)))
        near = np.quantile(check.distances(features), 0.98)
        far = np.median(check.distances(unrelated))
        return replace(check, limit=float(near + 0.3 * max(far - near, 0)))

    @classmethod
    def from_references(
        cls, centre: np.ndarray, references: np.ndarray, limit: float
    ) -> "InputCheck":
        return cls([[0, len(centre)]], references, limit, centre, min(3, len(references)))

    def aggregated(self) -> "InputCheck":
        return self

    def including(self, site_features: np.ndarray, groups: np.ndarray | None) -> "InputCheck":
        centre = _unit(self.directions(site_features).mean(0, keepdims=True))
        return replace(self, centres=np.vstack([self.centres, centre]))

    def directions(self, features: np.ndarray) -> np.ndarray:
        moved = features if self.origin is None else features - self.origin
        return _unit(np.hstack([_unit(moved[:, start:stop]) for start, stop in self.columns]))

    def distances(self, features: np.ndarray) -> np.ndarray:
        cosines = self.directions(features) @ self.centres.astype(np.float32).T
        return 1 - np.sort(cosines, axis=1)[:, -self.neighbours :].mean(1)

    def flags(self, features: np.ndarray) -> np.ndarray:
        return self.distances(features) > self.limit


def unrelated_pictures(side: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (8, 3, side, side), np.uint8)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)
