"""Labelled images from several domains: what every reader produces."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from unseen.data.images.digests import pixel_keys_of
from unseen.data.images.intensity import IntensityRule
from unseen.data.images.sequences import Images, chosen
from unseen.data.names import NewNames, header_key, match_classes
from unseen.data.strata import strata_of
from unseen.support.errors import UserError, listing, unknown_name
from unseen.support.files import fingerprint


@dataclass(frozen=True, eq=False)
class Column:
    """One categorical value per image, as positions in `names`."""

    names: tuple[str, ...]
    codes: np.ndarray

    def text(self, rows: np.ndarray) -> np.ndarray:
        return np.array(self.names, dtype=str)[self.codes[rows]]

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, codes=self.codes[rows])


def column_of(values: Sequence[str]) -> Column:
    """A column whose names are in sorted string order."""
    names = tuple(sorted(set(values)))
    codes = {name: code for code, name in enumerate(names)}
    return Column(names, np.fromiter(map(codes.__getitem__, values), np.int64, len(values)))


def recode(column: Column, rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """These rows' positions in `names`, or -1 for a value that is not among them."""
    position = {name: index for index, name in enumerate(names)}
    return np.array([position.get(name, -1) for name in column.names])[column.codes[rows]]


@dataclass(frozen=True)
class Problem:
    """Something about the data that can spoil a result."""

    kind: str
    path: str
    message: str
    scope: str = ""
    """What a duplicate crosses, such as "across domains"."""
    left_out: int = 0
    """How many files or rows are not used for this reason."""


def left_out(
    kind: str, places: Sequence[str], why: str, way_out: str = "", unit: str = "file"
) -> list[Problem]:
    """The problem that accounts for these files or rows, if there are any."""
    if not places:
        return []
    count = f"1 {unit} is" if len(places) == 1 else f"{len(places):,} {unit}s are"
    message = f"{count} left out {why}: {listing(places, 3)}. {way_out}".rstrip()
    return [Problem(kind, places[0], message, left_out=len(places))]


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
    """The class or grade. For labels and numbers, strata of all the domains together: show them,
    but choose images by `strata`, which no other domain affects."""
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
    columns: dict[str, Column] = field(default_factory=dict)
    """The other columns of the user's table. Nothing trains on them."""
    descriptions: dict[str, str] = field(default_factory=dict)
    """A phrase for each class that the user described."""
    typed_paths: tuple[str, ...] | None = None
    """Each path as the user's table spells it, so that outputs can be joined with that table."""
    test: "Dataset | None" = None
    """The images of a `test` folder or split. Nothing trains or validates on them."""
    class_renames: dict[str, str | None] = field(default_factory=dict)
    """The user's `rename` as far as it concerns classes. A model remembers it."""
    deep: np.ndarray | None = None
    """A `DEEP` record for each image, if any has more than 8 bits."""
    rule: IntensityRule | None = None
    """How `images` scales those. With none, each is scaled as `read_image` does."""
    target: str = "class"
    """What is predicted: "class", "labels", "grade" or "number"."""
    target_values: np.ndarray | None = None
    """`truth`, for labels and numbers."""
    target_names: tuple[str, ...] = ()
    """`outputs`, for labels and numbers."""
    absent_labels: frozenset[str] | None = None
    """The labels beyond `outputs` that no image is known to have. None stands for all others."""
    per: Column | None = None
    """The patient or part that gets one answer. Two domains may use one name for different ones."""

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        kinds = {"class": "classes", "labels": "labels", "grade": "grades", "number": "number"}
        return (
            f"Dataset({self.name!r}: {len(self)} images, "
            f"{len(self.domains)} domains, {len(self.outputs)} {kinds[self.target]})"
        )

    @property
    def truth(self) -> np.ndarray:
        """What is learned: codes (N,), labels (N, L) as 1, 0 or NaN (unknown), or numbers (N,)."""
        return self.label.codes if self.target_values is None else self.target_values

    @property
    def outputs(self) -> tuple[str, ...]:
        """The classes, the grades in order, the labels, or the name of the number's column."""
        return self.label.names if self.target_values is None else self.target_names

    def strata(self, rows: np.ndarray) -> np.ndarray:
        """For these rows, codes to split or sample by, on which no other row has any effect."""
        if self.target_values is None:
            return self.label.codes[rows]
        return strata_of(self.target_values[rows], self.target_names)[1]

    def labels_as(self, outputs: Sequence[str], renames: NewNames | None = None) -> np.ndarray:
        """The `truth` of several labels, with a column for each of a model's `outputs`."""
        names = [*self.outputs, *sorted(self.absent_labels or ())]
        places = match_classes(outputs, names, renames)
        known = np.pad(self.truth, [(0, 0), (0, len(names) - len(self.outputs))])
        unlisted = 0 if self.absent_labels is None else np.nan
        truth = np.full((len(self), len(outputs)), unlisted, np.float32)
        for place in {place for place in places if place is not None}:
            merged = known[:, [at == place for at in places]]
            truth[:, place] = np.where((merged == 1).any(1), 1, merged.max(1))
        return truth

    @property
    def classes(self) -> tuple[str, ...]:
        return self.label.names

    @property
    def domains(self) -> tuple[str, ...]:
        return self.domain.names

    def domain_index(self, name: str) -> int:
        if name not in self.domains and self.test and name in self.test.domains:
            raise UserError(
                f"The domain {name!r} lies in the test split, which `train` scores and never "
                "trains on. To treat it like any other domain, add --use-test."
            )
        if name not in self.domains:
            raise unknown_name("domain", name, self.domains)
        return self.domains.index(name)

    def column(self, name: str) -> Column:
        """One of the user's columns, or the domain, class or group."""
        known = self.factors | self.columns
        roles = {"domain": self.domain, "class": self.label, "group": self.group}
        known |= {role: column for role, column in roles.items() if column and role not in known}
        for title in sorted(known, key=lambda title: title != name):
            if header_key(title) == header_key(name):
                return known[title]
        raise unknown_name("column", name, known)

    def subset(self, rows: np.ndarray) -> Self:
        """Some of the images. Every class and domain keeps its name and its code."""
        rows = np.arange(len(self))[rows]
        return replace(
            self,
            images=chosen(self.images, rows),
            paths=tuple(self.paths[row] for row in rows),
            digests=self.digests[rows],
            sizes=self.sizes[rows],
            deep=None if self.deep is None else self.deep[rows],
            label=self.label.subset(rows),
            domain=self.domain.subset(rows),
            group=self.group and self.group.subset(rows),
            per=self.per and self.per.subset(rows),
            target_values=None if self.target_values is None else self.target_values[rows],
            role=self.role and self.role.subset(rows),
            factors={name: column.subset(rows) for name, column in self.factors.items()},
            columns={name: column.subset(rows) for name, column in self.columns.items()},
            typed_paths=self.typed_paths and tuple(self.typed_paths[row] for row in rows),
            origin=None,
        )

    def counts(self) -> np.ndarray:
        """How many images each domain (a row) has of each class (a column)."""
        counts = np.zeros((len(self.domains), len(self.classes)), np.int64)
        np.add.at(counts, (self.domain.codes, self.label.codes), 1)
        return counts

    @cached_property
    def pixel_keys(self) -> np.ndarray:
        """What names each picture of `images` in caches. For an 8-bit image, its digest."""
        if self.deep is None:
            return self.digests
        return pixel_keys_of(self.digests, self.deep, self.rule)

    @cached_property
    def fingerprint(self) -> str:
        return self.fingerprint_of(np.arange(len(self)))

    def fingerprint_of(self, rows: np.ndarray) -> str:
        """A hash of these rows' pixels and annotations, wherever their files lie."""
        label = self.label if self.target_values is None else None
        columns = [label, self.domain, self.group, self.role, *self.factors.values()]
        target: list[Any] = [] if self.target == "class" else [self.target, self.outputs]
        if self.target_values is not None:
            known = np.nan_to_num(self.target_values[rows], nan=-1) + 0  # one NaN, and one zero
            target.append(hashlib.sha256(known.astype("<f8").tobytes()).hexdigest())
        return fingerprint(
            hashlib.sha256(self.digests[rows].tobytes()).hexdigest(),
            list(self.factors),
            [None if column is None else column.text(rows).tolist() for column in columns],
            *([self.descriptions] if self.descriptions else []),
            *target,
            *([self.per.text(rows).tolist()] if self.per else []),
        )
