"""The patients, lesions or parts that `--per` gives one answer each."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unseen.data.dataset import Dataset
from unseen.support.errors import UserError, unknown_name

Pool = Literal["mean", "any"]
POOLS = {"mean": "the mean of its images", "any": "its most severe image"}


@dataclass(frozen=True)
class Units:
    codes: np.ndarray
    """Each image's unit, numbered in the order in which they first come."""
    first: np.ndarray
    """The position of each unit's first image."""
    pool: str

    @classmethod
    def of(cls, ids: np.ndarray, sites: np.ndarray, pool: str) -> "Units":
        """Two sites may both have a patient 1."""
        if pool not in POOLS:
            raise unknown_name("value of --pool", pool, POOLS)
        ids, sites = (np.unique(each, return_inverse=True)[1] for each in (ids, sites))
        _, first, codes = np.unique(sites * len(ids) + ids, return_index=True, return_inverse=True)
        return cls(first.argsort().argsort()[codes], np.sort(first), pool)

    @classmethod
    def among(cls, data: Dataset, rows: np.ndarray, pool: str) -> "Units | None":
        return cls.of(data.per.codes[rows], data.domain.codes[rows], pool) if data.per else None

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def mean(self, values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(self.first), *values.shape[1:]))
        np.add.at(sums, self.codes, values)
        return (sums.T / self.sizes).T.astype(values.dtype)

    def highest(self, values: np.ndarray) -> np.ndarray:
        """NaN counts only where a unit has nothing else. Of flags, this is "any"."""
        found = values[self.first]
        np.fmax.at(found, self.codes, values)
        return found

    def pooled(self, values: np.ndarray) -> np.ndarray:
        return self.mean(values) if self.pool == "mean" else self.highest(values)

    def leaders(self, scores: np.ndarray) -> np.ndarray:
        """The position of each unit's image with the highest score."""
        return np.lexsort((scores, self.codes))[self.sizes.cumsum() - 1]


def pooling_notes(data: Dataset, pool: str) -> list[str]:
    """What a reader of scores must know if the data has `--per`."""
    if not (units := Units.among(data, np.arange(len(data)), pool)):
        return []
    note = (
        f"There is one answer for each {(data.origin or {}).get('per') or 'unit'}, from "
        f"{POOLS[pool]}. Scores and counts are of those answers, and not of images."
    )
    mixed = units.highest(data.label.codes != data.label.codes[units.first][units.codes]).sum()
    if mixed and data.target == "class":
        note += (
            f" In {mixed:,} of them the images' labels differ. The true class is then the positive "
            "one, if one is named, and otherwise the commonest."
        )
    return [note]


def require_per(pool: object, per: object) -> None:
    if pool and not per:
        raise UserError("--pool joins the images of a patient or part. Name the column with --per.")
