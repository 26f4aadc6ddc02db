"""From a fitted head or network to a model: its calibration, its limits and its evidence.

Only source images are read here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from PIL import Image

from unseen.data.dataset import Dataset
from unseen.data.images.intensity import IntensityRule
from unseen.data.splits import Split
from unseen.encoders.frozen import FrozenEncoder
from unseen.learners.settings import Settings
from unseen.learners.task import Task
from unseen.linear.input_check import InputCheck
from unseen.linear.layers import Linear
from unseen.linear.made_up import unrelated_pictures
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics
from unseen.model.about import About
from unseen.model.model import Model, Network
from unseen.model.readout import short_hashes
from unseen.runs.evidence import VALIDATION, Scores, performance
from unseen.runs.labelled import balanced_sample, known
from unseen.runs.plan import Plan
from unseen.runs.private import shareable_backbone
from unseen.stats.drift import Reference
from unseen.stats.verdict import Verdict
from unseen.support.version import __version__
from unseen.targets import TARGETS

_FROZEN_IMAGES, _TRAINED_IMAGES, _IMAGES_OF_A_CLASS = 4000, 1000, 10
_MOST_VALIDATED = 10_000
_NO_COMPARISON = "no comparison was named with `unseen train --comparison`"

Outputs = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Gives the features and logits of rows of the data."""


@dataclass(frozen=True)
class Fitted:
    """What either kind of learner hands over."""

    data: Dataset
    """Decoded with `intensity`."""
    split: Split
    task: Task
    intensity: IntensityRule
    encoder: FrozenEncoder | None
    head: Linear | Network
    outputs: Outputs
    validation: Scores | None
    """Of source images, each from a fit that did not train on it."""
    by_site: Scores | None = None
    """The same, from fits that did not train on the image's site."""


def validation_scores(data: Dataset, task: Task, split: Split, outputs: Outputs) -> Scores | None:
    """A network's, on the source images that it did not train on."""
    rows = known(data, task, split.validation).rows
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_VALIDATED])
    return Scores.of(data, task.classes, rows, outputs(rows)[1]) if len(rows) else None


def finished_model(plan: Plan, fitted: Fitted) -> Model:
    data, task, settings = fitted.data, fitted.task, plan.settings
    sources = known(data, task, fitted.split.sources)
    target, point = TARGETS[task.target], operating_point(task.classes, settings)
    rule = target.rule(fitted.validation, sources.truth, len(task.classes), task.scale, point)
    rule = target.with_errors(rule, fitted.by_site or fitted.validation)
    rule = replace(rule, max_error=settings.max_error)
    validation = fitted.validation and fitted.validation.per_unit(data, rule, settings.pool)
    counts = target.answers(sources.truth, sources.truth, sources.rows).counts(len(task.classes))
    groups = None if data.group is None else data.group.codes[sources.rows]
    about = About(
        target=task.target,
        classes=list(task.classes),
        grades=list(data.outputs) * (task.target == "grade"),
        pool=settings.pool,
        renames=data.class_renames,
        view=settings.view,
        image_size=settings.image_size,
        intensity=fitted.intensity,
        method=plan.name if plan.name == plan.recipe else f"{plan.name} ({plan.recipe})",
        backbone=shareable_backbone(settings.backbone),
        version=__version__,
        date=date.today().isoformat(),
        intended_use=settings.intended_use,
        sources=dict(zip(task.domains, np.bincount(sources.domains).tolist(), strict=True)),
        class_counts=dict(zip(task.classes, counts.tolist(), strict=False)),
        patients=None if groups is None else len(np.unique(groups)),
        verdict=Verdict.untested(_NO_COMPARISON),
        performance=[
            performance(
                VALIDATION, task.classes, *validation.judged_by(rule, target), target.leading
            )
        ]
        if validation
        else [],
    )
    trained_on = np.unique(short_hashes(data.digests[fitted.split.sources]))
    model = Model(about, fitted.encoder, fitted.head, rule, trained_on=trained_on)

    most = _FROZEN_IMAGES if fitted.encoder else _TRAINED_IMAGES
    some = balanced_sample(sources, max(most, _IMAGES_OF_A_CLASS * len(task.classes)))
    features, logits = fitted.outputs(sources.rows[some])
    labels, domains = sources.labels[some], sources.domains[some]
    groups = None if groups is None else groups[some]
    parts = model.parts
    own = [columns for name, columns in parts.items() if name.endswith("own")]
    own = [parts["stages"]] if "stages" in parts else own
    untrained = None if fitted.encoder else np.isin(sources.rows[some], fitted.split.validation)
    check = InputCheck.fit(features, domains, groups, own, _unrelated_features(model), untrained)
    if not task.has_classes:  # the statistics are then of the strata
        logits = np.eye(labels.max() + 2, dtype=np.float32)[labels]
    return replace(
        model,
        rule=replace(rule, input_check=check),
        statistics=SourceStatistics.fit(features, logits, labels, domains, list(parts.values())),
        reference=Reference.fit(features, labels, domains, groups),
    )


def operating_point(classes: Sequence[str], settings: Settings) -> OperatingPoint:
    return OperatingPoint.of(classes, settings.positive, settings.specificity, settings.sensitivity)


def _unrelated_features(model: Model) -> np.ndarray:
    pictures = unrelated_pictures(model.image_size).transpose(0, 2, 3, 1)
    return model.read(lambda at: Image.fromarray(pictures[at]), len(pictures)).features
