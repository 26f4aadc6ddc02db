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
    LabelledSite,
    is_another_kind,
    strays,
)
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation.classes import Fit, fit_classes
from unseen.model.adaptation.given import Given, read_labelled, read_unlabelled
from unseen.model.adaptation.outcome import ADAPTATION_FILE, Adaptation, Record
from unseen.model.asked_point import rule_at
from unseen.model.evaluation import was_seen
from unseen.model.folder import DESCRIPTION, PARAMETERS, save_model
from unseen.model.model import Model
from unseen.model.readout import short_hashes
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.outputs import is_unfinished, output_folder, require_empty
from unseen.support.progress import log
from unseen.support.tables import counted

_FOREIGN = (
    "These images are so unlike the training images that they may be another kind of image. Check "
    "the model and the images."
)
_STILL_REFERRED = " They will still be referred: the labels do not show that it beats guessing."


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

    site = _without_strays(site, statistics, model.rule)
    earlier = _earlier_labels(model, statistics, site, classes)
    fit = fit_classes(model, statistics, first, site, classes, earlier)
    warnings = [*_about_earlier_images(model, site, earlier is not None), *fit.warnings]
    is_foreign = len(site.labelled) > 0 and _is_foreign(site.labelled, statistics, model.rule)
    stays_foreign = is_foreign and not fit.is_useful
    if is_foreign:
        warnings.append(_FOREIGN + _STILL_REFERRED * stays_foreign)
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
    about = {"classes": fit.classes, "adaptation": record.for_the_card()}
    adapted = _adapted(model, statistics, fit, site, earlier)
    adapted = replace(adapted, about=model.about.model_copy(update=about))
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


def _without_strays(site: Given, statistics: SourceStatistics, rule: DecisionRule) -> Given:
    """Nobody has vouched for an unlabelled image, so an unfamiliar one may be anything."""
    if site.has_label.all():
        return site
    unlabelled, left_out = site[~site.has_label], np.zeros(len(site), bool)
    if not len(site.labelled) and _is_foreign(site, statistics, rule):
        raise UserError(f"{_FOREIGN} If both are right, label 20 or more of the images.")
    whitened, unfamiliar = statistics.whiten(unlabelled.features), _unfamiliar(unlabelled, rule)
    left_out[~site.has_label] = strays(statistics, whitened, unfamiliar)
    if left_out.any():
        log.warning("Left out %s, as unfamiliar.", counted(left_out.sum(), "unlabelled image"))
    return site[~left_out]


def _is_foreign(site: Given, statistics: SourceStatistics, rule: DecisionRule) -> bool:
    return is_another_kind(statistics, statistics.whiten(site.features), _unfamiliar(site, rule))


def _unfamiliar(site: Given, rule: DecisionRule) -> np.ndarray:
    return rule.input_check.flags(site.features) if rule.input_check else np.zeros(len(site), bool)


def _earlier_labels(
    model: Model, statistics: SourceStatistics, site: Given, classes: list[str]
) -> LabelledSite | None:
    """The images that adapted the model before, if that fit is to be built on."""
    earlier, hashes = model.labelled_site, short_hashes(site.labelled.digests)
    # Labels that are given again may have been corrected, and must not count twice.
    if earlier is None or np.isin(hashes, earlier.hashes).any():
        return None
    if len(hashes) and max(len(classes), len(model.classes)) > statistics.classes:
        return None
    return earlier if earlier.has(statistics, statistics.whiten(site.features)) else None


def _about_earlier_images(model: Model, site: Given, is_built_on: bool) -> Iterator[str]:
    digests, earlier = site.labelled.digests, model.labelled_site
    if model.correction is None and (seen := was_seen(model, digests).sum()):
        yield f"The model was trained on {seen:,} of these images, which flatters the scores."
    if earlier and not is_built_on and not np.isin(earlier.hashes, short_hashes(digests)).all():
        yield (
            "The labels that adapted this model before are set aside, and this starts again from "
            "the model as it was trained. If the site is the same, give all of its labels together."
        )


def _adapted(
    model: Model, statistics: SourceStatistics, fit: Fit, site: Given, earlier: LabelledSite | None
) -> Model:
    kept, hashes = earlier, short_hashes(site.digests)
    if len(labelled := site.labelled):
        now = LabelledSite(hashes[site.has_label], statistics.whiten(labelled.features).mean(0))
        kept = earlier.joined(now) if earlier else now
    return replace(
        model,
        rule=replace(fit.rule, input_check=model.rule.input_check),
        first_rule=model.first_rule or model.rule,
        correction=fit.correction,
        trained_on=np.union1d(hashes, hashes if model.trained_on is None else model.trained_on),
        labelled_site=kept,
    )


def _familiar_with(model: Model, site: Given) -> Model:
    """So that the site's later images are neither unfamiliar nor a change."""
    check, reference = model.rule.input_check, model.reference
    assert model.correction is not None
    called = model.correction(site.features, site.logits).argmax(1)
    labels = np.where(site.has_label, site.labels, called)
    return replace(
        model,
        rule=replace(model.rule, input_check=check and check.including(site.features, site.groups)),
        reference=reference and reference.including(site.features, labels, site.groups),
    )


