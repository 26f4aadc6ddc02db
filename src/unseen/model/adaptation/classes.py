"""Adapting a classifier: the correction of its logits, its decision rule, and what they show."""

from dataclasses import dataclass, field

import numpy as np

from unseen.linear.adapting.decision import rule_at_site, with_added_classes
from unseen.linear.adapting.labelled import cross_validated, fit_with_labels
from unseen.linear.adapting.site import LabelledSite, SiteImages, on_raw_features
from unseen.linear.adapting.unlabelled import fit_without_labels
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Correction
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation import findings
from unseen.model.adaptation.given import Given
from unseen.model.adaptation.outcome import Change
from unseen.model.asked_point import rule_at
from unseen.model.model import Model
from unseen.stats.metrics import Answers, units_of
from unseen.support.tables import counted


@dataclass(frozen=True)
class Fit:
    classes: list[str]
    correction: Correction
    """On features as the model gives them."""
    rule: DecisionRule
    changed: bool
    findings: list[str]
    warnings: list[str] = field(default_factory=list)
    scores: dict[str, Change] = field(default_factory=dict)
    is_useful: bool = False
    """Whether labels show that it beats guessing."""


def fit_classes(
    model: Model,
    statistics: SourceStatistics,
    first: DecisionRule,
    site: Given,
    classes: list[str],
    earlier: LabelledSite | None,
) -> Fit:
    """With `earlier`, the model's own correction is kept and built on."""
    earlier_labels = len(earlier.hashes) if earlier else 0
    if len(site.labelled):
        return _with_labels(model, statistics, first, site.labelled, classes, earlier_labels)
    if earlier_labels and model.correction:
        finding = (
            f"The model was adapted to this site with {counted(earlier_labels, 'label')}, which "
            "say more than unlabelled images. Its answers stay, and these images become familiar."
        )
        rule = rule_at(model.rule, first.calibration.point)
        return Fit(model.classes, model.correction, rule, False, [finding])
    images = SiteImages(statistics.whiten(site.features), site.logits)
    correction = fit_without_labels(statistics, images)
    both = site.logits, images.corrected(correction)
    before, after = (first.apply(site.features, logits).labels for logits in both)
    changed = int(np.sum(before != after))
    found = findings.unlabelled_findings(changed)
    return Fit(classes, on_raw_features(correction, statistics), first, changed > 0, found)


def fits_some_classes(model: Model, site: Given) -> bool:
    """Whether labels that lack a class are served by the model's correction as well as without.

    Such images can lie far from the earlier ones, although their site is the same.
    """
    site = site.labelled
    if model.correction is None or len(set(site.labels.tolist())) in (0, len(model.classes)):
        return False
    both = model.correction(site.features, site.logits), site.logits
    corrected, first = (np.sum(logits.argmax(1) == site.labels) for logits in both)
    return bool(corrected >= first)


def _with_labels(
    model: Model,
    statistics: SourceStatistics,
    first: DecisionRule,
    site: Given,
    classes: list[str],
    earlier_labels: int,
) -> Fit:
    images, labels = SiteImages(statistics.whiten(site.features), site.logits), site.labels
    units = units_of(site.groups, np.arange(len(site)))
    fit = fit_with_labels(statistics, images, labels, len(classes))
    correction = on_raw_features(fit.correction, statistics)
    logits = cross_validated(statistics, images, labels, units, len(classes))
    before, found = first.apply(site.features, site.logits), []
    if earlier_labels and (earlier := model.correction):
        # The earlier images are not kept, so the two fits are averaged by their numbers of labels.
        is_one_class = len(np.unique(labels)) == 1  # which cannot show what differs at the site
        share = 1 if is_one_class else earlier_labels / (earlier_labels + len(labels))
        pairs = zip(vars(earlier).values(), vars(correction).values(), strict=True)
        correction = Correction(*(share * old + (1 - share) * new for old, new in pairs))
        earlier_logits = earlier(site.features, site.logits)
        logits = share * earlier_logits + (1 - share) * logits
        before = model.rule.apply(site.features, earlier_logits)
        kept = (
            "These labels are of one class, so it keeps"
            if is_one_class
            else "The result is averaged with"
        )
        found.append(
            f"{kept} the earlier fit to {counted(earlier_labels, 'label')}. "
            "Giving all of the site's labels together usually does a little better."
        )

    counts = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))
    warnings = list(findings.labelled_warnings(counts, statistics.classes, units))
    has_added = len(classes) > statistics.classes
    if has_added and (asked := first.calibration.point).rate:
        warnings.append(f"The operating point, {asked}, was for two classes, and is dropped.")
    rule = rule_at_site(with_added_classes(first) if has_added else first, logits, labels, units)
    point, after = rule.calibration.point, rule.apply(site.features, logits)
    then, now = (Answers(labels, each.labels, units) for each in (before, after))
    scores = findings.changes(then, now, classes, point)
    found[:0] = findings.labelled_findings(scores, counts, point, fit.strength)
    is_useful = findings.beats_guessing(scores, labels)
    return Fit(classes, correction, rule, True, found, warnings, scores, is_useful)
