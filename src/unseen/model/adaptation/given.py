"""Reading what the user gave, and saying what is amiss with it."""

from collections.abc import Callable, Sequence

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.readers.listing import Listing
from unseen.model.adaptation.refit import MOST_LABELLED, MOST_UNLABELLED
from unseen.model.adaptation.site_images import SiteImages, read_site
from unseen.model.evaluation import RENAME, match_classes
from unseen.model.model import Model
from unseen.model.trained_on import short_hashes
from unseen.support.errors import UserError, listing
from unseen.support.tables import counted

Warn = Callable[[str], None]


def labelled_rows(data: Dataset, domains: Sequence[str], warn: Warn) -> np.ndarray:
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    codes = sorted(set(map(data.domain_index, domains)) or set(data.domain.codes.tolist()))
    if len(codes) > 1 and not domains:
        names = listing(data.domains[code] for code in codes)
        warn(
            f"The images are of {len(codes)} domains ({names}), which are taken as "
            "one site. To adapt to one of them, give --domain."
        )
    rows = np.flatnonzero(np.isin(data.domain.codes, codes))
    sizes = np.bincount(data.label.codes[rows])[data.label.codes[rows]]
    return rows[_at_most(MOST_LABELLED, sizes, "labelled", warn)]


def classes_of(
    model: Model, data: Dataset, rows: np.ndarray, warn: Warn
) -> tuple[list[str], np.ndarray]:
    """The model's classes, then those that the labels add; and these rows' places among them."""
    names, labels = match_classes(model.classes, data, rows)
    if added := names[len(model.classes) :]:
        warn(f"Added to the model's classes ({listing(model.classes)}): {listing(added)}. {RENAME}")
    known = np.zeros(0, int) if model.trained_on is None else model.trained_on
    if seen := int(np.isin(short_hashes(data.digests[rows]), known).sum()):
        warn(f"The model was already fitted on {seen:,} of these images, which flatters Before.")
    return names, labels[rows]


def read_labelled(
    model: Model, data: Dataset, rows: np.ndarray, labels: np.ndarray
) -> list[SiteImages]:
    groups = data.group.text(rows).tolist() if data.group else None
    found, unreadable = read_site(
        model, data.images.__getitem__, rows.tolist(), labels.tolist(), groups
    )
    for error in unreadable:
        raise error
    return found


def read_unlabelled(model: Model, images: Listing, skip_bad: bool, warn: Warn) -> list[SiteImages]:
    warn_of(images.problems)
    rows = _at_most(MOST_UNLABELLED, np.ones(len(images.paths)), "unlabelled", warn)
    found, unreadable = read_site(model, images.read, rows.tolist())
    if unreadable:
        count = f"{len(unreadable):,} of {counted(len(rows), 'unlabelled file')}"
        if not skip_bad:
            raise UserError(f"Cannot read {count}. {unreadable[0]} --skip-bad leaves them out.")
        warn(f"Left out {count}, as unreadable. {unreadable[0]}")
    return found


def _at_most(most: int, class_sizes: np.ndarray, kind: str, warn: Warn) -> np.ndarray:
    """Positions drawn at random, sparing the small classes."""
    if len(class_sizes) > most:
        warn(f"Of {len(class_sizes):,} {kind} images, {most:,} were drawn at random and used.")
    return np.sort(
        (np.random.default_rng(0).random(len(class_sizes)) * class_sizes).argsort()[:most]
    )
