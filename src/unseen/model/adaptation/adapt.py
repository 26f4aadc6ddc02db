"""From a model and a site's images to a new model's folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.readers.listing import Listing
from unseen.linear.adapting.decision import rule_at_site, with_added_classes
from unseen.linear.adapting.labelled import cross_validated, fit_with_labels
from unseen.linear.adapting.site import (
    FEWEST_LABELLED,
    FEWEST_UNLABELLED,
    MOST_UNFAMILIAR,
    SiteImages,
    on_raw_features,
)
from unseen.linear.adapting.unlabelled import fit_without_labels
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Correction
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation import findings
from unseen.model.adaptation.given import NO_LABEL, Given, read_labelled, read_unlabelled
from unseen.model.adaptation.outcome import ADAPTATION_FILE, Adaptation, Change, Record
from unseen.model.folder import save_model
from unseen.model.model import Model
from unseen.model.readout import short_hashes
from unseen.stats.metrics import Answers, units_of
from unseen.support.errors import UserError
from unseen.support.files import fingerprint
from unseen.support.outputs import is_unfinished, output_folder, require_empty
from unseen.support.progress import log
from unseen.support.tables import counted


@dataclass(frozen=True)
class _Fit:
    correction: Correction
    rule: DecisionRule
    changed: bool
    findings: list[str]
    warnings: list[str] = field(default_factory=list)
    scores: dict[str, Change] = field(default_factory=dict)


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
            "This model keeps no statistics of its sources, as none of unseen 0.1.0 does, and "
            "adapting needs them. Train it again with this release."
        )
    is_done = (out / ADAPTATION_FILE).is_file() and not is_unfinished(out)
    if not is_done:
        require_empty(out)
    first, classes = _first_rule(model, point), model.classes[: statistics.classes]
    parts = []
    if data is not None:
        labelled, classes = read_labelled(model, classes, data, domains)
        parts.append(labelled)
    if unlabelled is not None:
        parts.append(read_unlabelled(model, unlabelled, skip_bad))
    site = Given.distinct(parts)
    if copies := sum(map(len, parts)) - len(site):
        log.info("Counted once: %s given more than once.", counted(copies, "image"))
    _require_enough(site)
    request = _request(statistics, site, classes, first)
    if is_done:
        if (done := Adaptation.load(out)).record.request != request:
            raise UserError(f"{out} holds a model adapted otherwise. Choose another --out.")
        return done

    site = _of_the_right_kind(site, first)
    if len(site.labelled):
        fit = _with_labels(statistics, first, site.labelled, classes)
    else:
        fit = _without_labels(statistics, first, site)
    counts = np.bincount(site.labelled.labels, minlength=len(classes)).tolist()
    record = Record(
        request=request,
        labelled=dict(zip(classes, counts, strict=True)),
        unlabelled=len(site) - len(site.labelled),
        changed=fit.changed,
        scores=fit.scores,
        findings=fit.findings,
        warnings=[*_about_earlier_images(model, site), *fit.warnings],
    )
    for warning in record.warnings:
        log.warning("%s", warning)
    with output_folder(out) as scratch:
        save_model(_adapted(model, statistics, fit, site, record), scratch)
        Adaptation(scratch, record).save()
    return Adaptation(out, record)


def _first_rule(model: Model, point: OperatingPoint) -> DecisionRule:
    """The rule of the model as it was trained, with what the user now asks of it."""
    first = replace(model.first_rule or model.rule, max_error=model.rule.max_error)
    calibration = first.calibration
    if point == calibration.point.seen_from(point.positive):
        return replace(first, calibration=replace(calibration, point=point))
    # The margins for referral were measured from the old threshold.
    return replace(first, calibration=calibration.at(point), referral=None)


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
    statistics: SourceStatistics, site: Given, classes: list[str], first: DecisionRule
) -> str:
    arrays = statistics.centre, statistics.logit_means, site.digests, site.labels, site.group_codes
    content = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return fingerprint(content, classes, asdict(first.calibration.point), first.max_error)


def _of_the_right_kind(site: Given, first: DecisionRule) -> Given:
    """Without unfamiliar images that nobody vouched for with a label, which may be anything."""
    unfamiliar = first.apply(site.features, site.logits).unfamiliar
    if not len(site.labelled) and unfamiliar.mean() > MOST_UNFAMILIAR:
        raise UserError(
            f"{_foreign(unfamiliar)} If both are right, label 20 or more of the images."
        )
    if (doubtful := unfamiliar & (site.labels == NO_LABEL)).any():
        log.warning("Left out %s, as unfamiliar.", counted(doubtful.sum(), "unlabelled image"))
    return site[~doubtful]


def _foreign(unfamiliar: np.ndarray) -> str:
    return (
        f"The model's input check finds {unfamiliar.sum():,} of {len(unfamiliar):,} images "
        "unfamiliar, so they may be another kind of image. Check the model and the images."
    )


def _with_labels(
    statistics: SourceStatistics, first: DecisionRule, site: Given, classes: list[str]
) -> _Fit:
    images, labels = SiteImages(statistics.whiten(site.features), site.logits), site.labels
    units = units_of(site.group_codes, np.arange(len(site)))
    fit = fit_with_labels(statistics, images, labels, len(classes))
    logits = cross_validated(statistics, images, labels, units, len(classes))
    counts = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))
    warnings = list(findings.labelled_warnings(counts, statistics.classes, units))
    has_added = len(classes) > statistics.classes
    if has_added and (asked := first.calibration.point).rate:
        warnings.append(f"The operating point, {asked}, was for two classes, and is dropped.")
    rule = rule_at_site(with_added_classes(first) if has_added else first, logits, labels)

    before, after = first.apply(site.features, site.logits), rule.apply(site.features, logits)
    answers = (Answers(labels, each.labels, units) for each in (before, after))
    scores = findings.changes(*answers, classes, rule.calibration.point)
    if before.unfamiliar.mean() > MOST_UNFAMILIAR:
        if not findings.beats_guessing(scores, labels):
            raise UserError(
                f"{_foreign(before.unfamiliar)} If both are right, label more images: these do "
                "not show that the adapted model would beat guessing."
            )
        warnings.append(
            f"{_foreign(before.unfamiliar)} The model was adapted to them only because their "
            "labels show that it then beats guessing."
        )
    found = findings.labelled_findings(scores, counts, rule.calibration.point, fit.strength)
    return _Fit(fit.correction, rule, True, list(found), warnings, scores)


def _without_labels(statistics: SourceStatistics, first: DecisionRule, site: Given) -> _Fit:
    images = SiteImages(statistics.whiten(site.features), site.logits)
    correction = fit_without_labels(statistics, images)
    both = site.logits, images.corrected(correction)
    before, after = (first.apply(site.features, logits).labels for logits in both)
    changed = int(np.sum(before != after))
    return _Fit(correction, first, changed > 0, findings.unlabelled_findings(changed))


def _about_earlier_images(model: Model, site: Given) -> list[str]:
    if model.correction:
        return [
            "The model was already adapted, and keeps none of the images that it was given then. "
            "So this starts again from the model as it was trained, and uses only the images given "
            "now. Give all of the site's images, the earlier ones too."
        ]
    hashes = short_hashes(site.labelled.digests)
    if seen := 0 if model.trained_on is None else np.isin(hashes, model.trained_on).sum():
        return [f"The model was trained on {seen:,} of these images, which flatters the scores."]
    return []


def _adapted(
    model: Model, statistics: SourceStatistics, fit: _Fit, site: Given, record: Record
) -> Model:
    correction, groups = on_raw_features(fit.correction, statistics), site.group_codes
    check = fit.rule.input_check and fit.rule.input_check.including(site.features, groups)
    called = correction(site.features, site.logits).argmax(1)
    labels = np.where(site.labels == NO_LABEL, called, site.labels)
    about = {"classes": list(record.labelled), "adaptation": record.for_the_card()}
    trained_on = short_hashes(site.digests)
    return replace(
        model,
        about=model.about.model_copy(update=about),
        rule=replace(fit.rule, input_check=check),
        first_rule=model.first_rule or model.rule,
        correction=correction,
        reference=model.reference and model.reference.including(site.features, labels, groups),
        trained_on=np.union1d(
            trained_on, trained_on if model.trained_on is None else model.trained_on
        ),
    )
