"""Drawing a site's images at random, for a person to label."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from more_itertools import map_reduce
from PIL import Image

from unseen.data.images.decode import Unreadable
from unseen.data.images.digests import digest_of
from unseen.data.readers.listing import Listing
from unseen.model.evaluation import was_seen
from unseen.model.model import Model
from unseen.support.files import fingerprint
from unseen.support.progress import log

_MOST_CHECKED = 20


def group_codes(images: Listing) -> np.ndarray:
    """A number for each image's group. An image that names none is a group of its own."""
    groups, codes = images.groups or [""] * len(images.paths), dict[str | int, int]()
    return np.array([codes.setdefault(name or row, len(codes)) for row, name in enumerate(groups)])


def absolute_paths(images: Listing) -> list[str]:
    return [str(Path(path).absolute()) for path in images.paths]


def draw(
    model: Model, images: Listing, seed: int, earlier: Collection[str], passed_over: Counter[str]
) -> Iterator[tuple[str, str, Image.Image]]:
    """The path, digest and picture of one image from each group, in random order.

    It leaves out the groups of the `earlier` paths. `passed_over` counts why others are left out.
    """
    paths, groups = absolute_paths(images), group_codes(images)
    taken = set(map(os.path.realpath, earlier))
    done = {
        groups[row] for row, path in enumerate(paths) if taken and os.path.realpath(path) in taken
    }
    order, digests = _shuffled(paths, images.groups, seed), set()
    members = map_reduce(order, groups.__getitem__)
    for row in order:
        if groups[row] in done:
            continue
        try:
            picture = images.read(row)
        except Unreadable as error:
            log.warning("%s", error)
            passed_over["that cannot be read"] += 1
            continue
        done.add(groups[row])
        digest = digest_of(picture, model.about.intensity)
        # An adapted model may know this patient by another image.
        others = members[groups[row]][1:_MOST_CHECKED] if model.correction else []
        if was_seen(model, np.array([digest, *_digests(model, images, others)], "S32")).any():
            passed_over["that the model was trained or adapted on, or of the same patient"] += 1
        elif digest in digests:
            passed_over["with the same pixels as another"] += 1
        else:
            digests.add(digest)
            yield paths[row], digest, model.about.intensity.apply(picture)


def _digests(model: Model, images: Listing, rows: list[int]) -> Iterator[str]:
    for row in rows:
        with suppress(Unreadable):
            yield digest_of(images.read(row), model.about.intensity)


def _shuffled(paths: list[str], groups: list[str] | None, seed: int) -> list[int]:
    """By hashes of names, so that the order outlasts a move of the folder, and new images in it."""
    start = len(os.path.commonpath(paths))

    def rank(row: int) -> tuple[str, str]:
        name = paths[row][start:]
        return fingerprint(seed, (groups and groups[row]) or name), fingerprint(seed, name)

    return sorted(range(len(paths)), key=rank)
