"""Reading the site's images as the first model sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unseen.data.checks import warn_of
from unseen.data.dataset import Dataset
from unseen.data.names import near_matches
from unseen.data.readers.listing import Listing
from unseen.linear.adapting.residuals import MOST_IMAGES
from unseen.linear.adapting.site import MOST_LABELLED, MOST_UNLABELLED
from unseen.model.evaluation import labelled_rows
from unseen.model.model import Model, reader_of
from unseen.model.true_classes import places_among, true_answers, true_classes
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
    """The user's ids, or the digest of an image that has none, until `distinct` numbers them."""
    truth: np.ndarray
    """For several labels or a number, `labels` is 0 for every labelled image, and this has them."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> "Given":
        return Given(*(column[rows] for column in vars(self).values()))

    @classmethod
    def distinct(cls, parts: Sequence["Given"]) -> "Given":
        """The first copy of each image. Groups are numbered as they come, which hides their ids."""
        parts = [part for part in parts if len(part)] or parts[:1]  # An empty one has no width.
        whole = cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        whole = whole[np.sort(np.unique(whole.digests, return_index=True)[1])]
        _, first, codes = np.unique(whole.groups, return_index=True, return_inverse=True)
        return replace(whole, groups=first[codes])

    @property
    def has_label(self) -> np.ndarray:
        return self.labels != NO_LABEL

    @property
    def labelled(self) -> "Given":
        return self[self.has_label]


def read_labelled(
    model: Model, known: Sequence[str], data: Dataset, domains: Sequence[str]
) -> tuple[Given, list[str]]:
    """The images, and the `known` classes followed by those that the labels add."""
    rows = labelled_rows(data, domains)
    if len(codes := np.unique(data.domain.codes[rows])) > 1 and not domains:
        log.warning(
            "The images are of %d domains (%s), which are taken as one site. To adapt to one of "
            "them, give --domain.",
            len(codes),
            listing(data.domains[code] for code in codes),
        )
    if data.target == "class":
        classes, rows, truth = true_classes(known, model.about.renames, data, rows)
        _refuse_slips(known, classes[len(known) :])
    else:
        classes, (names, rows, truth) = model.classes, true_answers(model, data, rows)
    if data.target == "grade":  # one that the model lacks counts as the nearest that it has
        truth = np.abs(truth[:, None] - places_among(model, names)).argmin(1)
    labels = truth if model.target.has_classes else np.zeros(len(rows), int)
    most = MOST_LABELLED if data.target == "class" else MOST_IMAGES
    drawn = _at_most(most, np.bincount(labels)[labels], "labelled")
    rows, found = rows[drawn], model.read_data(data, rows[drawn])
    groups = (data.group.text(rows) if data.group else found.digests).astype(str)
    return Given(
        found.features, found.first_logits, found.digests, labels[drawn], groups, truth[drawn]
    ), classes


def _refuse_slips(known: Sequence[str], added: Sequence[str]) -> None:
    """A misspelt class would become a new one, and take images from the class that was meant."""
    for name, meant in near_matches(dict.fromkeys(known, MOST_LABELLED) | dict.fromkeys(added, 1)):
        if name in added and meant in known:
            raise UserError(
                f"The label {name!r} is nearly the model's class {meant!r}. If they are one, mend "
                "the label. If it is a new class, give it a name that differs more. Either can be "
                "done with `rename` in a --config file."
            )


def read_unlabelled(model: Model, images: Listing, skip_bad: bool) -> Given:
    warn_of(images.problems)
    rows = _at_most(MOST_UNLABELLED, np.ones(len(images.paths)), "unlabelled")
    read = reader_of(images)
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
    blank = np.zeros_like(model.rule.by_logits(found.logits).labels)
    given = Given(found.features, found.first_logits, found.digests, labels, groups, blank)
    return given[np.delete(np.arange(len(rows)), list(found.unreadable))]


def _at_most(most: int, class_sizes: np.ndarray, kind: str) -> np.ndarray:
    """Positions drawn at random, sparing the small classes."""
    if (count := len(class_sizes)) > most:
        log.warning("%s", f"Of {count:,} {kind} images, {most:,} were drawn at random and used.")
    return np.sort((np.random.default_rng(0).random(count) * class_sizes).argsort()[:most])
