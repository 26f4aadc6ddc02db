"""From a reader's listing to a data set: a fixed order, and bad rows out."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unseen.data.dataset import Column, Dataset, Images, Problem, column_of, left_out
from unseen.data.images.pictures import Unused
from unseen.data.images.scan import Scan, scan_files, scan_memory
from unseen.data.images.sequences import MISSING, chosen, file_stamp
from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.truth import Truth
from unseen.data.strata import strata_of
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


def build(
    found: Listing,
    source: str,
    *,
    accept_truncated: bool = False,
    target: str = "class",
    truth: Truth | None = None,
    is_test: Sequence[bool] | None = None,
) -> Dataset:
    """Decode what was listed. `source` names the scan in the cache. Bad rows become problems."""
    images: Images | None = found.images
    if images is None:
        images, scan = scan_files(found.paths, source, accept_truncated)
    else:
        scan = scan_memory(images)

    bad = _bad_rows(found, scan, needs_label=target != "labels")
    kept = [row for row in range(len(found.paths)) if row not in bad]
    if found.images is None and not found.keeps_order:
        # torchvision's ImageFolder order, on which DomainBed's splits depend.
        classes = found.labels if truth is None else [""] * len(found.paths)
        kept.sort(
            key=lambda row: "\0".join(
                (found.domains[row], classes[row], *os.path.split(found.paths[row]))
            )
        )
    names = found.typed_paths or found.paths
    problems = [*bad.values(), *found.problems]
    problems += _partly_used([names[row] for row in kept], scan.unused[kept])
    problems += _blank([names[row] for row in kept if scan.is_blank[row]])

    part = partial(_dataset, found, images, scan, target, truth)
    tested = [row for row in kept if is_test and is_test[row]]
    if not tested:
        return replace(part(kept), problems=tuple(problems))
    test, held = part(tested), set(tested)
    pixels = set(test.digests.tolist())
    copies = [row for row in kept if row not in held and scan.digests[row] in pixels]
    held.update(copies)
    for kind, rows, why, way_out in (
        ("test_split", tested, "as the test split", "`train` scores it. --use-test trains on it."),
        ("copy_of_test", copies, "as copies of test images", ""),
    ):
        places = [found.paths[row] for row in rows]
        problems += left_out(kind, places, f"of training {why}", way_out, unit="image")
    data = part([row for row in kept if row not in held])
    return replace(data, problems=tuple(problems), test=test)


def _dataset(
    found: Listing, images: Images, scan: Scan, target: str, truth: Truth | None, kept: list[int]
) -> Dataset:
    rows = np.array(kept, np.int64)

    def column(values: list[str], empty: str = "") -> Column:
        return column_of([values[row] or empty for row in kept])

    def units(ids: list[str] | None) -> Column | None:
        """An image with no id stands alone, under a name that does not depend on its place."""
        if ids is None:
            return None
        return column_of([ids[row] or f"image {scan.digests[row].decode()}" for row in kept])

    columns = {"split": found.splits} if found.splits and len(set(found.splits)) > 1 else {}
    columns |= {
        title: found.domains if title in found.roles else values
        for title, values in found.columns.items()
        if found.roles.get(title, "domain") == "domain"
        and max(map(len, values), default=0) <= _LONGEST_CELL_KEPT
    }
    data = Dataset(
        name=found.name,
        images=chosen(images, rows),
        paths=tuple(found.paths[row] for row in kept),
        digests=scan.digests[rows],
        sizes=scan.sizes[rows],
        deep=scan.deep[rows] if (scan.deep["hash"] != b"").any() else None,
        label=column(found.labels),
        domain=column(found.domains),
        group=units(found.groups),
        per=units(found.per),
        factors={name: column(values, "(unknown)") for name, values in found.factors.items()},
        typed_paths=tuple(found.typed_paths[row] for row in kept) if found.typed_paths else None,
        columns={title: column(values) for title, values in columns.items()},
        target=target,
    )
    if truth is None:
        return data
    values = truth.values[rows]
    if target == "grade":
        return replace(data, label=Column(truth.outputs, values))
    return replace(
        data,
        label=Column(*strata_of(values, truth.outputs)),
        target_values=values,
        target_names=truth.outputs,
        absent_labels=truth.absent_labels,
    )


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


def _bad_rows(found: Listing, scan: Scan, needs_label: bool) -> dict[int, Problem]:
    bad = {}
    for row, path in enumerate(found.paths):
        if row in scan.failures and found.images is None and file_stamp(path) == MISSING:
            kind, cause = "missing_file", "no such file" if path else "the path is empty"
        elif row in scan.failures:
            kind, cause = "unreadable", scan.failures[row]
        elif row in found.faults:
            kind, cause = found.faults[row]
        elif needs_label and not found.labels[row]:
            kind, cause = "empty_label", "the label is empty"
        elif not found.domains[row]:
            kind, cause = "empty_domain", "the domain is empty"
        else:
            continue
        bad[row] = Problem(kind, path, f"{found.place(row)}: {cause}.", left_out=1)
    return bad
