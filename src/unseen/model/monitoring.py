"""What can be said of a batch of images that has no labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import bdtrc

from unseen.data.images.decode import Unreadable
from unseen.data.readers.listing import Listing
from unseen.model.model import Model, reader_of
from unseen.model.sampling import group_codes
from unseen.stats import drift
from unseen.stats.drift import Batch, Reference
from unseen.support.errors import UserError
from unseen.support.progress import log, progress
from unseen.support.tables import counted

FORMAT = 1
_MOST_CHANGED = 12
_UNFAMILIAR_AT_HOME = 0.05
"""No input check flags more of the sources' own images than this."""


@dataclass(frozen=True)
class Survey:
    """What one pass over some images leaves behind."""

    summary: dict[str, Any]
    tested: Batch
    """Distinct images, and no more of them than the drift tests take."""
    logits: np.ndarray
    unfamiliar: np.ndarray
    """Both are of `tested`."""
    most_changed: list[int]
    """Rows of the listing, the furthest from the reference first."""


def monitor(
    model: Model, images: Listing, earlier: Listing | None = None
) -> tuple[dict[str, Any], list[int]]:
    """The JSON of `unseen monitor`, and the rows of its `most_changed` images."""
    before = None if earlier is None else _survey(model, earlier, None)
    reference = model.reference
    if before:
        old = before.tested
        reference = Reference.fit(old.features, old.labels, None, old.groups)
    now, test = _survey(model, images, reference), "features"
    if before:
        p_value = drift.p_value_between(before.tested, now.tested)
    else:
        p_value, test = against_the_sources(model, now.tested, now.unfamiliar)
    names = images.typed_paths or images.paths
    found = {
        "format": FORMAT,
        "target": model.about.target,
        **now.summary,
        "stable": _stable_share(model, now, before),
        "drift": p_value is not None and p_value < drift.FALSE_ALARM_RATE,
        "p_value": p_value,
        "test": None if p_value is None else test,
        "max_error": model.rule.max_error,
        "reference": before and before.summary,
        "most_changed": [names[row] for row in now.most_changed],
    }
    return found, now.most_changed


def _as_the_reference_has_it(model: Model, batch: Batch) -> Batch:
    """Without classes, the reference's cells are strata that the answers do not name."""
    return batch if model.target.has_classes else replace(batch, labels=0 * batch.labels)


def _survey(model: Model, images: Listing, reference: Reference | None) -> Survey:
    count, groups, unreadable = len(images.paths), group_codes(images), dict[int, Unreadable]()
    labels, distances = np.full(count, -1), np.zeros(count)
    (unfamiliar, refer), answers = np.zeros((2, count), bool), []
    # Of the distinct images, those with the lowest digests are a random sample.
    kept: dict[bytes, tuple[int, np.ndarray, np.ndarray]] = {}
    with progress("Reading images", count) as advance:
        for rows, readout in model.readouts(reader_of(images), count, unreadable):
            decisions = model.decide(readout)
            labels[rows] = model.target.kinds(model.rule, decisions.labels)
            answers.append(decisions.labels)
            refer[rows] = decisions.refer
            unfamiliar[rows] = decisions.unfamiliar
            distances[rows] = (
                reference.distances(readout.features) if reference else unfamiliar[rows]
            )
            for at, digest in enumerate(readout.digests):
                kept.setdefault(digest, (rows[at], readout.features[at].copy(), readout.logits[at]))
            kept = {digest: kept[digest] for digest in sorted(kept)[: drift.MOST_IMAGES]}
            advance(len(rows))
    first_error = "".join(f" {error}" for error in list(unreadable.values())[:1])
    if not kept:
        raise UserError(f"There is no image that can be read.{first_error}")
    if unreadable:
        log.warning("Left out %s.%s", counted(len(unreadable), "unreadable file"), first_error)

    read = np.flatnonzero(labels >= 0)
    summary = {
        "images": len(read),
        "groups": len(np.unique(groups[read])),
        "unreadable": len(unreadable),
        "unfamiliar": float(unfamiliar[read].mean()) if model.rule.input_check else None,
        "referred": float(refer[read].mean()),
        "mix": model.target.mix(model.rule, model.classes, np.concatenate(answers)),
    }
    tested, features, logits = map(np.array, zip(*kept.values(), strict=True))
    furthest = np.argsort(-distances, kind="stable")[:_MOST_CHANGED]
    batch = Batch(features, labels[tested], groups[tested])
    most_changed = furthest[distances[furthest] > 0].tolist()
    return Survey(summary, batch, logits, unfamiliar[tested], most_changed)


def _stable_share(model: Model, now: Survey, before: Survey | None) -> float | None:
    """The share of answers that stay when the batch's mean logits are moved to the reference's."""
    if not model.target.has_classes:
        return None
    if before:
        usual = before.logits.mean(0)
    elif model.statistics and model.about.class_counts and not model.correction:
        counts = [model.about.class_counts[name] for name in model.classes]
        usual = np.average(model.statistics.logit_means, axis=0, weights=counts)
    else:
        return None
    calibration = model.rule.calibration
    moved = calibration.probabilities(now.logits - now.logits.mean(0) + usual)
    return float(np.mean(calibration.decide(moved) == now.tested.labels))


def against_the_sources(
    model: Model, batch: Batch, unfamiliar: np.ndarray
) -> tuple[float | None, str]:
    """The p-value, and the fullest test that could be made.

    The share of unfamiliar images can show a change in too few groups for the test of features.
    """
    reference, batch = model.reference, _as_the_reference_has_it(model, batch)
    by_features = reference.p_value(batch) if reference else None
    if not model.rule.input_check:
        return by_features, "features"
    flagged = unfamiliar[np.unique(batch.groups, return_index=True)[1]]
    by_share = float(bdtrc(flagged.sum() - 1, len(flagged), _UNFAMILIAR_AT_HOME))
    if by_features is None:
        return by_share, "unfamiliar"
    return min(by_features, by_share), "features"
