"""Adapting a model of labels, grades or a number, and what the site's labels say of the result."""

from functools import partial

import numpy as np

from unseen.linear.adapting.residuals import cross_validated, fit_residuals
from unseen.linear.adapting.site import SiteImages, on_raw_features
from unseen.linear.calibration import Scored
from unseen.linear.decision import DecisionRule
from unseen.linear.statistics import SourceStatistics
from unseen.model.adaptation.classes import Fit
from unseen.model.adaptation.given import Given
from unseen.model.adaptation.outcome import Change
from unseen.model.model import Model
from unseen.stats.intervals import at_these_sites, interval_of
from unseen.stats.metrics import units_of
from unseen.support.errors import UserError, listing


def fit_scores(model: Model, statistics: SourceStatistics, first: DecisionRule, site: Given) -> Fit:
    target, site = model.target, site.labelled
    if not len(site):
        raise UserError(
            f"A model of --target {target.name} is adapted with labels only: without them, a site "
            "that looks different cannot be told from one whose answers differ. Label 20 images."
        )
    images = SiteImages(statistics.whiten(site.features), site.logits)
    units, tilts = (
        units_of(site.groups, np.arange(len(site))),
        target.tilts(first, len(model.classes)),
    )
    given = images, site.truth, units, tilts, partial(target.slopes, first)
    correction, logits = on_raw_features(fit_residuals(*given), statistics), cross_validated(*given)

    needed = target.labels_for_errors(first)
    rule, limits = first, f"were not set on this site, which needs {needed:,} labels"
    if len(site) >= needed:
        rule = target.with_errors(
            first, Scored(np.arange(len(site)), logits, site.truth, units, None)
        )
        limits = "were set anew on these images"
    before, after = (
        target.answers(site.truth, found.labels, units, found.probabilities)
        for found in (first.by_logits(site.logits), rule.by_logits(logits))
    )
    scores, better, worse = {}, list[str](), list[str]()
    for metric in target.metrics:
        if (then := metric.where_telling(before)) and (now := metric.where_telling(after)):
            change = at_these_sites([{0: now - then}])
            scores[metric.name] = Change(interval_of(then), interval_of(now), change)
            if change.low > 0 or change.high < 0:
                (better if (change.low > 0) != metric.is_error else worse).append(metric.words)
    findings = [f"Adapting improves {listing(better)}, beyond noise."] * bool(better)
    findings += [f"Adapting worsens {listing(worse)}, beyond noise. Check the labels."] * bool(
        worse
    )
    findings = findings or [
        "The difference is within noise: these images cannot show that it helps."
    ]
    findings.append(f"The {target.limits} {limits}.")
    chief = target.metrics[0]
    is_useful = chief.name in scores and scores[chief.name].after.low > chief.guessing([after], 0)
    return Fit(model.classes, correction, rule, True, findings, [], scores, is_useful)
