"""Labelled images from several domains: what every reader produces."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from PIL import Image

from unseen.support.errors import unknown_name
from unseen.support.files import fingerprint


class Images(Protocol):
    """Pictures by position. Picklable, so that workers can be handed a data set."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Image.Image:
        """An upright 8-bit RGB picture at its own size."""
        ...


@dataclass(frozen=True, eq=False)
class Column:
    """One categorical value per image, as positions in `names`."""

    names: tuple[str, ...]
    codes: np.ndarray

    def text(self, rows: np.ndarray) -> np.ndarray:
        return np.array(self.names, dtype=str)[self.codes[rows]]


@dataclass(frozen=True)
class Problem:
    """Something about the data that can spoil a result."""

    kind: str
    path: str
    message: str
    scope: str = ""
    """What a duplicate crosses, such as "across domains"."""


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    images: Images
    paths: tuple[str, ...]
    """What to call each image in messages: its file, or its position for data in memory."""
    digests: np.ndarray
    """A hash of each image's decoded pixels, as 32 hexadecimal characters (dtype S32)."""
    sizes: np.ndarray
    """Each image's width and height."""
    label: Column
    domain: Column
    group: Column | None = None
    factors: dict[str, Column] = field(default_factory=dict)
    role: Column | None = None
    """A fixed split: "train", "validation", or the name of a further test set."""
    benchmark: str | None = None
    estimated_domains: bool = False
    problems: tuple[Problem, ...] = ()
    origin: dict[str, Any] | None = None
    """The JSON arguments with which `load_data` reads this again; None for data in memory."""

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {len(self)} images, "
            f"{len(self.domains)} domains, {len(self.classes)} classes)"
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label.names

    @property
    def domains(self) -> tuple[str, ...]:
        return self.domain.names

    def domain_index(self, name: str) -> int:
        if name not in self.domains:
            raise unknown_name("domain", name, self.domains)
        return self.domains.index(name)

    def counts(self) -> np.ndarray:
        """How many images each domain (a row) has of each class (a column)."""
        counts = np.zeros((len(self.domains), len(self.classes)), np.int64)
        np.add.at(counts, (self.domain.codes, self.label.codes), 1)
        return counts

    @cached_property
    def fingerprint(self) -> str:
        return self.fingerprint_of(np.arange(len(self)))

    def fingerprint_of(self, rows: np.ndarray) -> str:
        """A hash of these rows' pixels and annotations, wherever their files lie."""
        columns = [self.label, self.domain, self.group, self.role, *self.factors.values()]
        return fingerprint(
            hashlib.sha256(self.digests[rows].tobytes()).hexdigest(),
            list(self.factors),
            [None if column is None else column.text(rows).tolist() for column in columns],
        )
