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
    SiteImages,
    are_most,
    is_another_kind,
)
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation.classes import Fit, fit_classes, fits_some_classes
from unseen.model.adaptation.given import Given, read_labelled, read_unlabelled
from unseen.model.adaptation.outcome import ADAPTATION_FILE, Adaptation, Record
from unseen.model.adaptation.scores import fit_scores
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
    "Most of these images are unlike the training images, and may be another kind of image. Check "
    "the model and the images."
)
_STILL_REFERRED = "They stay unfamiliar until labels show that the adapted model beats guessing."
_NOW_FAMILIAR = "They become familiar, since the labels show that the adapted model beats guessing."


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
    is_class = model.about.target == "class"
    parts, classes = [], model.classes[: statistics.classes] if is_class else model.classes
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

    site, is_foreign = _screened(site, statistics, model.rule)
    if is_class:
        earlier = _earlier_labels(model, statistics, site, classes)
        fit = fit_classes(model, statistics, first, site, classes, earlier)
    else:
        earlier, fit = None, fit_scores(model, statistics, first, site)
    warnings = [*_about_earlier_images(model, site, earlier is not None), *fit.warnings]
    stays_foreign = is_foreign and not fit.is_useful
    if is_foreign:
        warnings.append(f"{_FOREIGN} {_STILL_REFERRED if stays_foreign else _NOW_FAMILIAR}")
    counts = np.bincount(site.labelled.labels, minlength=len(fit.classes)).tolist()
    record = Record(
        request=request,
        labelled=dict(
            zip(fit.classes if model.target.has_classes else ["all"], counts, strict=False)
        ),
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
    arrays += [] if model.target.has_classes else [site.truth, site.logits.astype(np.float16)]
    arrays += [model.correction.bias] if model.correction else []
    content = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return fingerprint(content, classes, asdict(first.calibration.point), first.max_error)


def _screened(site: Given, statistics: SourceStatistics, rule: DecisionRule) -> tuple[Given, bool]:
    """Without stray unlabelled images; and whether most of the site is unfamiliar."""
    check, has_label = rule.input_check, site.has_label
    unfamiliar = check.flags(site.features) if check else np.zeros(len(site), bool)
    if not has_label.any() and is_another_kind(statistics, site.features, unfamiliar):
        raise UserError(f"{_FOREIGN} If both are right, label 20 or more of the images.")
    is_foreign = are_most(unfamiliar[has_label] if has_label.any() else unfamiliar)
    if not is_foreign and (strays := unfamiliar & ~has_label).any():
        log.warning("Left out %s, as unfamiliar.", counted(strays.sum(), "unlabelled image"))
        return site[~strays], False
    return site, is_foreign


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
    images = SiteImages(statistics.whiten(site.features), site.logits)
    if earlier.has(statistics, images):
        return earlier
    return earlier if model.target.has_classes and fits_some_classes(model, site) else None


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
    labels = np.where(site.has_label, site.labels, called * model.target.has_classes)
    return replace(
        model,
        rule=replace(model.rule, input_check=check and check.including(site.features, site.groups)),
        reference=reference and reference.including(site.features, labels, site.groups),
    )
