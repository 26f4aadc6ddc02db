"""From a reader's listing to a data set: a fixed order, and bad rows out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unseen.data.dataset import Dataset, Images, Problem, column_of
from unseen.data.images.pictures import Unused
from unseen.data.images.scan import Scan, scan_files, scan_memory
from unseen.data.images.sequences import MISSING, chosen, file_stamp
from unseen.data.readers.listing import Listing
from unseen.support.errors import listing

_LONGEST_CELL_KEPT = 256
_UNUSED = {
    Unused.FRAMES: (
        "more_frames",
        "only the first frame or page is used, and any channels or slices in the others are not",
    ),
    Unused.BANDS: ("more_bands", "there are more bands than the grey or RGB ones that are used"),
    Unused.ALPHA: (
        "alpha",
        "the last band is taken as transparency, and pales most of the picture; if it is a "
        "measurement, such as infrared, save them without it",
    ),
}


@dataclass(frozen=True)
class Survey:
    """All that is known of some data, whether or not it is fit to train on."""

    data: Dataset
    """The images that can be used. Its problems include `bad_rows`."""
    bad_rows: tuple[Problem, ...]


def build(found: Listing, source: str, accept_truncated: bool) -> Survey:
    """Decode what was listed. `source` names the scan in the cache."""
    images: Images | None = found.images
    if images is None:
        images, scan = scan_files(found.paths, source, accept_truncated)
    else:
        scan = scan_memory(images)

    bad = _bad_rows(found, scan)
    kept = [row for row in range(len(found.paths)) if row not in bad]
    if found.images is None and not found.keeps_order:
        # torchvision's ImageFolder order, on which DomainBed's splits depend.
        kept.sort(
            key=lambda row: "\0".join(
                (found.domains[row], found.labels[row], *os.path.split(found.paths[row]))
            )
        )
    rows = np.array(kept, np.int64)

    paths = [found.paths[row] for row in kept]
    names = [(found.typed_paths or found.paths)[row] for row in kept]
    group = None
    if found.groups is not None:
        # An image with no group stands alone, under a name that does not depend on its place.
        group = column_of([found.groups[r] or f"image {scan.digests[r].decode()}" for r in kept])
    data = Dataset(
        name=found.name,
        images=chosen(images, rows),
        paths=tuple(paths),
        digests=scan.digests[rows],
        sizes=scan.sizes[rows],
        deep=scan.deep[rows] if (scan.deep["hash"] != b"").any() else None,
        label=column_of([found.labels[row] for row in kept]),
        domain=column_of([found.domains[row] for row in kept]),
        group=group,
        factors={
            name: column_of([values[row] or "(unknown)" for row in kept])
            for name, values in found.factors.items()
        },
        problems=(
            *bad.values(),
            *found.problems,
            *_partly_used(names, scan.unused[rows]),
            *_blank([names[row] for row in np.flatnonzero(scan.is_blank[rows])]),
        ),
        typed_paths=tuple(names) if found.typed_paths else None,
        columns={
            title: column_of([values[row] for row in kept])
            for title, values in _other_columns(found).items()
        },
    )
    return Survey(data, tuple(bad.values()))


def _other_columns(found: Listing) -> dict[str, list[str]]:
    return {
        title: found.domains if title in found.roles else values
        for title, values in found.columns.items()
        if found.roles.get(title, "domain") == "domain"
        and max(map(len, values), default=0) <= _LONGEST_CELL_KEPT
    }


def _partly_used(paths: list[str], unused: np.ndarray) -> Iterator[Problem]:
    for part, (kind, what) in _UNUSED.items():
        if files := [paths[row] for row in np.flatnonzero(unused & part)]:
            yield Problem(
                kind, files[0], f"In {len(files):,} of the images, {what}: {listing(files, 3)}."
            )


def _blank(files: list[str]) -> Iterator[Problem]:
    for file in files:
        yield Problem(
            "blank",
            file,
            f"{file} decodes to a blank: the whole picture has one colour. If it should show "
            "something, export it again. If not, remove it.",
        )


def _bad_rows(found: Listing, scan: Scan) -> dict[int, Problem]:
    bad = {}
    for row, path in enumerate(found.paths):
        if row in scan.failures and found.images is None and file_stamp(path) == MISSING:
            kind, cause = "missing_file", "no such file" if path else "the path is empty"
        elif row in scan.failures:
            kind, cause = "unreadable", scan.failures[row]
        elif row in found.faults:
            kind, cause = found.faults[row]
        elif not found.labels[row]:
            kind, cause = "empty_label", "the label is empty"
        elif not found.domains[row]:
            kind, cause = "empty_domain", "the domain is empty"
        else:
            continue
        bad[row] = Problem(kind, path, f"{found.place(row)}: {cause}.", left_out=1)
    return bad
