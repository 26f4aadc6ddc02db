"""From a reader's listing to a data set: one spelling per name, a fixed order, bad rows out."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from unseen.data.dataset import Dataset, Images, Problem
from unseen.data.images.digests import Scan, scan_files, scan_memory
from unseen.data.images.sequences import MISSING, ChosenImages, FileImages, file_stamp
from unseen.data.names import column_of, name_key, preferred_spellings
from unseen.data.readers.listing import Listing
from unseen.support.errors import listing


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


def build(found: Listing, source: str, accept_truncated: bool) -> Survey:
    """Decode what was listed. `source` names the scan in the cache."""
    stamps = np.zeros((0, 2), np.int64)
    if found.images is None:
        stamps = np.fromiter(map(file_stamp, found.paths), np.dtype((np.int64, 2)))
        scan = scan_files(FileImages(found.paths, stamps, accept_truncated), source)
    else:
        scan = scan_memory(found.images)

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
    paths = tuple(found.paths[row] for row in kept)
    images: Images
    if found.images is None:
        images = FileImages(paths, stamps[rows], accept_truncated)
    else:
        images = ChosenImages(found.images, rows) if bad else found.images

    group = None
    if found.groups is not None:
        # An image with no group stands alone, under a name that does not depend on its place.
        group = column_of([found.groups[r] or f"image {scan.digests[r].decode()}" for r in kept])
    data = Dataset(
        name=found.name,
        images=images,
        paths=paths,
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
