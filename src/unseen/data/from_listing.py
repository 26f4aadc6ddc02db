"""From a reader's listing to a data set: one spelling per name, a fixed order, bad rows out."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.data.dataset import Dataset, Images, Problem, column_of
from unseen.data.images.digests import Scan, scan_files, scan_memory
from unseen.data.images.sequences import MISSING, FileImages, chosen, file_stamp
from unseen.data.names import name_key, preferred_spellings
from unseen.data.readers.listing import Listing
from unseen.support.errors import listing, unknown_name

_LONGEST_CELL_KEPT = 256


@dataclass(frozen=True)
class Survey:
    """All that is known of some data, whether or not it is fit to train on."""

    data: Dataset
    """The images that can be used. Its problems include `bad_rows`."""
    bad_rows: tuple[Problem, ...]
    listed: Counter[tuple[str, str]]
    """Images per domain and class, counting those that are missing or unreadable."""

    @property
    def usable(self) -> Counter[tuple[str, str]]:
        return cell_counts(self.data)


def cell_counts(data: Dataset) -> Counter[tuple[str, str]]:
    cells = zip(data.domain.codes.tolist(), data.label.codes.tolist(), strict=True)
    return Counter((data.domains[domain], data.classes[label]) for domain, label in cells)


def unify_names(found: Listing, rename: Mapping[str, str]) -> Listing:
    """Apply `rename` to the classes, and give each value one spelling."""
    problems = list(found.problems)

    def unified(kind: str, values: list[str], distinct: frozenset[str] = frozenset()) -> list[str]:
        preferred = preferred_spellings(values, found.domains, distinct)
        spellings = defaultdict(list)
        for spelling, name in sorted(preferred.items()):
            spellings[name].append(spelling)
        for name, alike in spellings.items():
            if name and len(alike) > 1:
                message = f"{listing(map(repr, alike))} are read as one {kind}, {name!r}."
                problems.append(Problem("merged_names", name, message))
        return [preferred[value] for value in values]

    new_names = {name_key(str(old)): str(new) for old, new in rename.items()}
    keys = {label: name_key(label) for label in set(found.labels)}
    for old in rename:
        if name_key(str(old)) not in keys.values():
            message = f"The rename map names the class {old!r}, which this data does not have."
            problems.append(Problem("unused_rename", str(old), message))
    labels = [new_names.get(keys[label], label) for label in found.labels]
    return replace(
        found,
        labels=unified("class", labels, found.distinct_labels),
        domains=unified("domain", found.domains),
        groups=None if found.groups is None else unified("group", found.groups),
        factors={name: unified(name, values) for name, values in found.factors.items()},
        problems=problems,
    )


def descriptions_of(
    classes: Sequence[str], describe: Mapping[str, str], rename: Mapping[str, str]
) -> dict[str, str]:
    """A phrase may be given under a class's name before or after renaming."""
    by_key = {name_key(name): name for name in classes}
    new_names = {name_key(old): name_key(new) for old, new in rename.items()}
    phrases = defaultdict(list)
    for given, phrase in describe.items():
        key = name_key(given)
        name = given if given in classes else by_key.get(key) or by_key.get(new_names.get(key, ""))
        if name is None:
            raise unknown_name("class under `describe`,", given, classes)
        if phrase.strip():
            phrases[name].append(phrase.strip())
    return {name: " or ".join(phrases[name]) for name in sorted(phrases)}


def build(found: Listing, source: str, accept_truncated: bool) -> Survey:
    """Decode what was listed. `source` names the scan in the cache."""
    stamps = np.zeros((0, 2), np.int64)
    images: Images | None = found.images
    if images is None:
        stamps = np.fromiter(map(file_stamp, found.paths), np.dtype((np.int64, 2)))
        images = FileImages(found.paths, stamps, accept_truncated)
        scan = scan_files(images, source)
    else:
        scan = scan_memory(images)

    bad = _bad_rows(found, scan, stamps)
    kept = [row for row in range(len(found.paths)) if row not in bad]
    if found.images is None:
        # torchvision's ImageFolder order, on which DomainBed's splits depend.
        kept.sort(
            key=lambda row: "\0".join(
                (found.domains[row], found.labels[row], *os.path.split(found.paths[row]))
            )
        )
    rows = np.array(kept, np.int64)

    group = None
    if found.groups is not None:
        # An image with no group stands alone, under a name that does not depend on its place.
        group = column_of([found.groups[r] or f"image {scan.digests[r].decode()}" for r in kept])
    data = Dataset(
        name=found.name,
        images=chosen(images, rows),
        paths=tuple(found.paths[row] for row in kept),
        digests=scan.digests[rows],
        sizes=scan.sizes[rows],
        label=column_of([found.labels[row] for row in kept]),
        domain=column_of([found.domains[row] for row in kept]),
        group=group,
        factors={
            name: column_of([values[row] or "(unknown)" for row in kept])
            for name, values in found.factors.items()
        },
        problems=(*bad.values(), *found.problems),
        typed_paths=tuple(found.typed_paths[row] for row in kept) if found.typed_paths else None,
        columns={
            title: column_of([values[row] for row in kept])
            for title, values in found.columns.items()
            if max(map(len, values), default=0) <= _LONGEST_CELL_KEPT
        },
    )
    listed = Counter(pair for pair in zip(found.domains, found.labels, strict=True) if all(pair))
    return Survey(data, tuple(bad.values()), listed)


def _bad_rows(found: Listing, scan: Scan, stamps: np.ndarray) -> dict[int, Problem]:
    bad = {}
    for row, path in enumerate(found.paths):
        if row in scan.failures and found.images is None and tuple(stamps[row]) == MISSING:
            kind, cause = "missing_file", "no such file" if path else "the path is empty"
        elif row in scan.failures:
            kind, cause = "unreadable", scan.failures[row]
        elif row in found.overlong:
            kind = "long_row"
            cause = "it has more cells than the header; quote values that hold the separator"
        elif not found.labels[row]:
            kind, cause = "empty_label", "the label is empty"
        elif not found.domains[row]:
            kind, cause = "empty_domain", "the domain is empty"
        else:
            continue
        bad[row] = Problem(kind, path, f"{found.place(row)}: {cause}.")
    return bad
