"""From a model and a site's images to a new model's folder. `classes.py` has the fits."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.readers.listing import Listing
from unseen.linear.adapting.site import (
    FEWEST_LABELLED,
    FEWEST_UNLABELLED,
    MOST_UNFAMILIAR,
    is_another_kind,
)
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation.classes import Fit, fit_classes
from unseen.model.adaptation.given import NO_LABEL, Given, read_labelled, read_unlabelled
from unseen.model.adaptation.outcome import ADAPTATION_FILE, Adaptation, Record
from unseen.model.asked_point import rule_at
from unseen.model.evaluation import was_seen
from unseen.model.folder import DESCRIPTION, PARAMETERS, save_model
from unseen.model.model import Model
from unseen.model.readout import short_hashes
from unseen.stats.drift import FALSE_ALARM_RATE, Batch
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.outputs import is_unfinished, output_folder, require_empty
from unseen.support.progress import log
from unseen.support.tables import counted

_NO_HASHES = np.zeros(0, np.int64)


def adapt_model(
    model: Model,
    out: Path,
    data: Dataset | None,
    unlabelled: Listing | None,
    *,
    domains: Sequence[str],
    point: OperatingPoint,
    skip_bad: bool,
) -> Adaptation:
    if (statistics := model.statistics) is None:
        raise UserError(
            "This model keeps no statistics of its training images, and adapting needs them. "
            "Train it again with this release."
        )
    files = ADAPTATION_FILE, DESCRIPTION, PARAMETERS
    is_done = all((out / name).is_file() for name in files) and not is_unfinished(out)
    if not is_done:
        require_empty(out)
    first = rule_at(replace(model.first_rule or model.rule, max_error=model.rule.max_error), point)
    parts, classes = [], model.classes[: statistics.classes]
    if data is not None:
        labelled, classes = read_labelled(model, classes, data, domains)
        parts.append(labelled)
    if unlabelled is not None:
        parts.append(read_unlabelled(model, unlabelled, skip_bad))
    site = Given.distinct(parts)
    if copies := sum(map(len, parts)) - len(site):
        log.info("Counted once: %s given more than once.", counted(copies, "image"))
    _require_enough(site)
    request = _request(model, statistics, site, classes, first)
    if is_done:
        if (done := Adaptation.load(out)).record.request != request:
            raise UserError(f"{out} holds a model adapted otherwise. Choose another --out.")
        return done

    site, is_foreign = _of_the_right_kind(site, statistics, first)
    earlier = _earlier_labels(model, statistics, site, classes)
    fit = fit_classes(model, statistics, first, site, classes, len(earlier))
    warnings = [*_about_earlier_images(model, site, len(earlier)), *fit.warnings]
    stays_foreign = is_foreign and not fit.is_useful
    if is_foreign:
        warnings.append(
            "These images are so unlike the training images that they may be of another kind. "
            "Check the model and the images."
            + " They will still be referred, as their labels do not show that the new model beats "
            "guessing." * stays_foreign
        )
    counts = np.bincount(site.labelled.labels, minlength=len(fit.classes)).tolist()
    record = Record(
        request=request,
        labelled=dict(zip(fit.classes, counts, strict=True)),
        unlabelled=len(site) - len(site.labelled),
        changed=fit.changed,
        scores=fit.scores,
        findings=fit.findings,
        warnings=warnings,
    )
    for warning in record.warnings:
        log.warning("%s", warning)
    adapted = _adapted(model, fit, site, earlier, record)
    with output_folder(out) as scratch:
        save_model(adapted if stays_foreign else _familiar_with(adapted, site), scratch)
        Adaptation(scratch, record).save()
    return Adaptation(out, record)


def _require_enough(site: Given) -> None:
    if 0 < len(site.labelled) < FEWEST_LABELLED:
        raise UserError(
            f"Too few labelled images: {len(site.labelled)}, where adapting needs "
            f"{FEWEST_LABELLED} different ones. About 20, drawn at random, usually do well."
        )
    if not len(site.labelled) and len(site) < FEWEST_UNLABELLED:
        raise UserError(
            f"Too few unlabelled images: {len(site)}, where adapting needs {FEWEST_UNLABELLED} "
            "different ones. Give 50 or more, or label these."
        )


def _request(
    model: Model, statistics: SourceStatistics, site: Given, classes: list[str], first: DecisionRule
) -> str:
    arrays = [statistics.centre, statistics.logit_means, site.digests, site.labels, site.groups]
    arrays += [model.correction.bias] if model.correction else []
    content = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return fingerprint(content, classes, asdict(first.calibration.point), first.max_error)


def _of_the_right_kind(
    site: Given, statistics: SourceStatistics, first: DecisionRule
) -> tuple[Given, bool]:
    """Without stray unlabelled images; and whether the labelled ones are of another kind."""
    unfamiliar, has_label = first.apply(site.features, site.logits).unfamiliar, site.has_label

    def is_foreign(rows: np.ndarray) -> bool:
        return is_another_kind(statistics, site.features[rows], unfamiliar[rows])

    if not has_label.any() and is_foreign(~has_label):
        raise UserError(
            "These images are so unlike the training images that they may be another kind of "
            "image. Check the model and the images. If both are right, label 20 or more of them."
        )
    # Where most of a site is unfamiliar, that is how the site looks.
    strays = unfamiliar & ~has_label
    if strays.any() and (unfamiliar.mean() <= MOST_UNFAMILIAR or is_foreign(strays)):
        log.warning("Left out %s, as unfamiliar.", counted(strays.sum(), "unlabelled image"))
        site = site[~strays]
    return site, bool(has_label.any()) and is_foreign(has_label)


def _earlier_labels(
    model: Model, statistics: SourceStatistics, site: Given, classes: list[str]
) -> np.ndarray:
    """The hashes of the images that adapted the model before, if that fit is to be built on."""
    if model.adapted_with is None or model.reference is None:
        return _NO_HASHES
    if np.isin(short_hashes(site.labelled.digests), model.adapted_with).any():
        return _NO_HASHES  # The user has given the earlier labels again, perhaps corrected.
    if len(site.labelled) and max(len(classes), len(model.classes)) > statistics.classes:
        return _NO_HASHES
    p_value = model.reference.p_value(Batch(site.features, _called(model, site), site.groups))
    return _NO_HASHES if p_value is not None and p_value < FALSE_ALARM_RATE else model.adapted_with


def _about_earlier_images(model: Model, site: Given, kept: int) -> Iterator[str]:
    if model.correction is None:
        if seen := was_seen(model, site.labelled.digests).sum():
            yield f"The model was trained on {seen:,} of these images, which flatters the scores."
    elif not kept:
        before = model.adapted_with
        if before is None or not np.isin(before, short_hashes(site.labelled.digests)).all():
            yield (
                "The earlier adapting is set aside, and this starts again from the model as it was "
                "trained. If the site is the same, give all of its labels, the earlier ones too."
            )


def _adapted(model: Model, fit: Fit, site: Given, earlier: np.ndarray, record: Record) -> Model:
    about = {"classes": fit.classes, "adaptation": record.for_the_card()}
    seen = _NO_HASHES if model.trained_on is None else model.trained_on
    return replace(
        model,
        about=model.about.model_copy(update=about),
        rule=replace(fit.rule, input_check=model.rule.input_check),
        first_rule=model.first_rule or model.rule,
        correction=fit.correction,
        trained_on=np.union1d(seen, short_hashes(site.digests)),
        adapted_with=np.union1d(earlier, short_hashes(site.labelled.digests)),
    )


def _familiar_with(model: Model, site: Given) -> Model:
    """So that the site's later images are neither unfamiliar nor a change."""
    check, reference = model.rule.input_check, model.reference
    labels = np.where(site.labels == NO_LABEL, _called(model, site), site.labels)
    return replace(
        model,
        rule=replace(model.rule, input_check=check and check.including(site.features, site.groups)),
        reference=reference and reference.including(site.features, labels, site.groups),
    )


def _called(model: Model, site: Given) -> np.ndarray:
    assert model.correction is not None
    return model.correction(site.features, site.logits).argmax(1)
