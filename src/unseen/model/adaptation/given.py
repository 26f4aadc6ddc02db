"""Reading the site's images as the first model sees them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.names import match_classes, renamed
from unseen.data.readers.listing import Listing
from unseen.linear.adapting.site import MOST_LABELLED, MOST_UNLABELLED
from unseen.model.model import Model, reader_of
from unseen.support.errors import UserError, listing
from unseen.support.progress import log
from unseen.support.tables import counted

NO_LABEL = -1


@dataclass(frozen=True)
class Given:
    """A row for each image."""

    features: np.ndarray
    logits: np.ndarray
    """Those of the model as it was trained."""
    digests: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    """The user's ids. An image that has none has its digest."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Given":
        return Given(*(column[rows] for column in vars(self).values()))

    @classmethod
    def distinct(cls, parts: Sequence["Given"]) -> "Given":
        """The first copy of each image."""
        whole = cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        return whole[np.sort(np.unique(whole.digests, return_index=True)[1])]

    @property
    def labelled(self) -> "Given":
        return self[self.labels != NO_LABEL]

    @property
    def group_codes(self) -> np.ndarray:
        """Numbered as they come, so that nothing stored depends on an id."""
        _, first, codes = np.unique(self.groups, return_index=True, return_inverse=True)
        return first[codes]


def read_labelled(
    model: Model, known: Sequence[str], data: Dataset, domains: Sequence[str]
) -> tuple[Given, list[str]]:
    """The images, and the `known` classes followed by those that the labels add."""
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    codes = sorted(set(map(data.domain_index, domains)) or set(data.domain.codes.tolist()))
    if len(codes) > 1 and not domains:
        log.warning(
            "The images are of %d domains (%s), which are taken as one site. To adapt to one of "
            "them, give --domain.",
            len(codes),
            listing(data.domains[code] for code in codes),
        )
    rows = np.flatnonzero(np.isin(data.domain.codes, codes))
    classes, labels = _matched(known, data, rows, {} if data.class_renames else model.about.renames)
    rows, labels = rows[labels != NO_LABEL], labels[labels != NO_LABEL]
    drawn = _at_most(MOST_LABELLED, np.bincount(labels)[labels], "labelled")
    rows, found = rows[drawn], model.read_data(data, rows[drawn])
    groups = data.group.text(rows) if data.group else found.digests
    given = Given(
        found.features, found.first_logits, found.digests, labels[drawn], groups.astype(str)
    )
    return given, classes


def read_unlabelled(model: Model, images: Listing, skip_bad: bool) -> Given:
    warn_of(images.problems)
    rows, read = (
        _at_most(MOST_UNLABELLED, np.ones(len(images.paths)), "unlabelled"),
        reader_of(images),
    )
    found = model.read(lambda position: read(int(rows[position])), len(rows))
    if found.unreadable:
        count = f"{len(found.unreadable):,} of {counted(len(rows), 'unlabelled file')}"
        example = found.unreadable[min(found.unreadable)]
        if not skip_bad:
            raise UserError(f"Cannot read {count}. {example} --skip-bad leaves them out.")
        log.warning("Left out %s, as unreadable. %s", count, example)
    ids = np.array([images.groups[row] if images.groups else "" for row in rows], str)
    groups = np.where(ids == "", found.digests.astype(str), ids)
    labels = np.full(len(rows), NO_LABEL)
    given = Given(found.features, found.first_logits, found.digests, labels, groups)
    return given[np.delete(np.arange(len(rows)), list(found.unreadable))]


def _matched(
    known: Sequence[str], data: Dataset, rows: np.ndarray, renames: dict[str, str]
) -> tuple[list[str], np.ndarray]:
    """The classes, and each row's place among them. A class that `renames` drops has none."""
    present, codes = np.unique(data.label.codes[rows], return_inverse=True)
    names = [data.classes[code] for code in present]
    matches, classes, places = match_classes(known, names, renames), list(known), []
    if all(match is None for match in matches):
        raise UserError(
            f"None of the data's classes ({listing(names)}) is among the model's "
            f"({listing(known)}). Classes are matched by name, so name them as in training."
        )
    for name, new_name, match in zip(names, renamed(names, renames), matches, strict=True):
        if match is not None:
            places.append(match)
        elif new_name is None:
            log.warning("Left out the images labelled %s, as in training.", name)
            places.append(NO_LABEL)
        else:
            classes += [] if new_name in classes else [new_name]
            places.append(classes.index(new_name))
    return classes, np.array(places)[codes]


def _at_most(most: int, class_sizes: np.ndarray, kind: str) -> np.ndarray:
    """Positions drawn at random, sparing the small classes."""
    if (count := len(class_sizes)) > most:
        log.warning("%s", f"Of {count:,} {kind} images, {most:,} were drawn at random and used.")
    return np.sort((np.random.default_rng(0).random(count) * class_sizes).argsort()[:most])
