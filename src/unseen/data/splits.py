"""Which rows train, which validate, and which are scored."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from unseen.data.dataset import Column, Dataset
from unseen.support.errors import UserError, unknown_name
from unseen.support.seeds import derive_seed

RULES = ("stratified", "domainbed", "tenth", "all")
VALIDATION_SHARE = 0.2
_FEWEST_OF_A_CLASS = 5


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted row numbers. `test` and `extra` lie in the held-out domains."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    extra: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def sources(self) -> np.ndarray:
        return np.union1d(self.train, self.validation)

    @property
    def rows(self) -> np.ndarray:
        return np.concatenate([self.train, self.validation, self.test, *self.extra.values()])


def split(
    data: Dataset, holdout: Sequence[str], rule: str, seed: int, most_images: int | None = None
) -> Split:
    if rule not in RULES:
        raise unknown_name("split rule", rule, RULES)
    held = np.isin(data.domain.codes, [data.domain_index(name) for name in holdout])
    if held.all():
        raise UserError(
            "Every domain is held out, so nothing is left to train on. "
            "Hold out fewer, or give data with more domains."
        )
    used = sample_of(data, most_images)
    source, held = used & ~held, used & held
    if data.role is not None:
        return _by_role(data.role, source, held, validate=rule != "all")

    aside = np.zeros(len(data), bool)
    if rule == "stratified":
        aside[_stratified(data, np.flatnonzero(source), seed)] = True
    elif rule != "all":
        for index, name in enumerate(data.domains):
            rows = np.flatnonzero(data.domain.codes == index)
            if rule == "domainbed":
                aside[rows[domainbed_order(len(rows), seed, index)[: int(len(rows) * 0.2)]]] = True
            elif name not in holdout:
                draws = np.random.RandomState(derive_seed("tenth", seed, name) % 2**32)
                aside[draws.permutation(rows)[: len(rows) // 10]] = True
    extra = {"out": np.flatnonzero(held & aside)} if rule == "domainbed" and holdout else {}
    return Split(
        np.flatnonzero(source & ~aside),
        np.flatnonzero(source & aside),
        np.flatnonzero(held & ~aside),
        extra,
    )


def sample_of(data: Dataset, most_images: int | None) -> np.ndarray:
    """Which rows are used. A domain keeps its mix of classes, but a rare class keeps a few images.

    They are drawn by their pixels alone, so that folds and seeds share their features.
    """
    if most_images is None:
        return np.ones(len(data), bool)
    strata = np.empty(len(data), np.int64)
    for code in range(len(data.domains)):
        strata[data.domain.codes == code] = data.strata(np.flatnonzero(data.domain.codes == code))
    cells = data.domain.codes * (strata.max(initial=0) + 1) + strata
    sizes = np.bincount(data.domain.codes)[data.domain.codes]
    quotas = np.ceil(np.bincount(cells)[cells] * most_images / sizes)
    order = np.lexsort((data.digests, cells))
    places = np.empty(len(data), int)
    places[order] = np.arange(len(data)) - cells[order].searchsorted(cells[order])
    return places < quotas.clip(min=_FEWEST_OF_A_CLASS)


def domainbed_seed(*parts: object) -> int:
    """DomainBed's hash of a tuple of plain Python values."""
    return int(hashlib.md5(str(parts).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31


def domainbed_order(count: int, trial: int, domain_index: int) -> np.ndarray:
    """DomainBed's shuffle of one domain. Its first fifth is the "out" split."""
    return np.random.RandomState(domainbed_seed(int(trial), int(domain_index))).permutation(count)


def _by_role(role: Column, source: np.ndarray, held: np.ndarray, validate: bool) -> Split:
    has = {name: role.codes == code for code, name in enumerate(role.names)}
    train = has.pop("train")
    validation = has.pop("validation", np.zeros_like(held)) & validate
    return Split(
        np.flatnonzero(train & source),
        np.flatnonzero(validation & source),
        np.flatnonzero(train & held),
        {name: np.flatnonzero(rows & held) for name, rows in has.items() if held.any()},
    )


def _stratified(data: Dataset, sources: np.ndarray, seed: int) -> list[int]:
    """About a fifth of each source's images of each class, in whole units."""
    domain = data.domain.codes.tolist()
    label = dict(zip(sources.tolist(), data.strata(sources).tolist(), strict=True))
    units = _units(data, sources, seed)
    in_cell = Counter((domain[row], label[row]) for row in sources.tolist())
    in_domain = Counter(domain[row] for row in sources.tolist())
    owed = {cell: count * VALIDATION_SHARE for cell, count in in_cell.items()}
    domain_trains = in_domain.copy()
    class_trains = Counter(label[row] for row in sources.tolist())
    validation: list[int] = []

    def take(unit: list[int], class_keeps: int) -> bool:
        """Move a unit to validation, unless that leaves a class or domain too little."""
        classes, domains = Counter(label[r] for r in unit), Counter(domain[r] for r in unit)
        if any(class_trains[c] - n < class_keeps for c, n in classes.items()):
            return False
        if any(domain_trains[d] == n for d, n in domains.items()):
            return False
        class_trains.subtract(classes)
        domain_trains.subtract(domains)
        for row in unit:
            owed[domain[row], label[row]] -= 1
        validation.extend(unit)
        return True

    left = []
    for unit in units:
        cells = Counter((domain[row], label[row]) for row in unit)
        lowers_squared_error = sum(n * (2 * owed[cell] - n) for cell, n in cells.items()) > 0
        if not (lowers_squared_error and take(unit, class_keeps=1)):
            left.append(unit)

    # Large groups or many rare classes can leave a source with next to nothing to validate on.
    for unit in sorted(left, key=len):
        source = min((domain[row] for row in unit), key=in_domain.__getitem__)
        total, taken = in_domain[source], in_domain[source] - domain_trains[source]
        if total >= 5 and taken < total * VALIDATION_SHARE / 2:
            take(unit, class_keeps=2)
    return validation


def units_of_rows(data: Dataset, rows: np.ndarray, seed: int) -> np.ndarray:
    """A number for each row, equal for rows that no split may part: a group, or exact copies.

    The numbers count from 0, in an order that is drawn from the seed and the pixels alone.
    """
    numbers = np.empty(len(data), np.int64)
    for number, unit in enumerate(_units(data, rows, seed)):
        numbers[unit] = number
    return numbers[rows]


def _units(data: Dataset, rows: np.ndarray, seed: int) -> list[list[int]]:
    """Rows tied together by equal pixels or a group, in an order drawn from the pixels alone."""
    digests = data.digests[rows].tolist()
    leader = {digest: digest for digest in digests}

    def find(digest: bytes) -> bytes:
        while leader[digest] != digest:
            leader[digest] = leader[leader[digest]]
            digest = leader[digest]
        return digest

    if data.group is not None:
        first_of_group: dict[int, bytes] = {}
        for digest, group in zip(digests, data.group.codes[rows].tolist(), strict=True):
            low, high = sorted((find(digest), find(first_of_group.setdefault(group, digest))))
            leader[high] = low
    members = defaultdict(list)
    for row, digest in zip(rows.tolist(), digests, strict=True):
        members[find(digest)].append(row)
    order = sorted(members, key=lambda digest: derive_seed("split", int(seed), digest.decode()))
    return [members[digest] for digest in order]
