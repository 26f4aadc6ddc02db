"""POEM's baseline: two separate ERM models, one on the classes and one on the domains."""

from dataclasses import replace
from typing import Any

import numpy as np

from unseen.data.dataset import Column, Dataset
from unseen.deep.analysis.features import Features, features_of
from unseen.deep.core.setup import CLASS_ENCODER
from unseen.deep.methods.poem import DOMAIN_ENCODER
from unseen.deep.training.rebuild import stored_plan
from unseen.deep.training.run import train_network
from unseen.presets import preset_named
from unseen.runs.claim import require_same_run
from unseen.runs.plan import Plan
from unseen.runs.stored import CHECKPOINT, StoredRun
from unseen.support.faults import explained

FOLDER = "baselines"


def baseline_features(run: StoredRun, data: Dataset, own: Features, device: str) -> Features:
    """Train both on the run's split and settings, or go on doing so, and join their features."""
    plan = stored_plan(run, device)
    sources = _with_fixed_split(data, plan)
    # An operating point names a class, which the model of the domains does not have.
    plain: dict[str, Any] = dict.fromkeys(("positive", "specificity", "sensitivity"))
    settings = replace(plan.settings, score_all_domains=False, tensorboard=False, **plain)
    if run.record.closed_form:  # its steps are not ERM's
        usual = preset_named(settings.preset).defaults(data.benchmark, ["erm"])
        settings = replace(settings, steps=max(settings.steps, usual.get("steps", 1)), refit=False)

    def trained(task: str, labelled: Dataset, seed: int) -> Features:
        erm = Plan("erm", (), seed, settings, {"erm": {}}, alias=f"erm on the {task}")
        baseline = StoredRun(run.folder / FOLDER / task)
        require_same_run(erm.record(labelled), baseline.folder, but=frozenset(plain))
        if not baseline.finished:
            with explained():
                train_network(labelled, erm, baseline.folder)
            (baseline.folder / CHECKPOINT).unlink(missing_ok=True)
        return features_of(baseline, labelled, device)

    on_classes = own if plan.recipe == "erm" else trained(CLASS_ENCODER, sources, plan.seed)
    # Another seed, or the two would start from the same random weights.
    on_domains = trained(DOMAIN_ENCODER, replace(sources, label=data.domain), plan.seed + 1)
    return replace(
        on_classes,
        scored=on_classes.scored | {DOMAIN_ENCODER: on_domains.scored[CLASS_ENCODER]},
        accuracy=on_classes.accuracy | {DOMAIN_ENCODER: on_domains.accuracy[CLASS_ENCODER]},
        curves=_with_domain_loss(on_classes, on_domains),
    )


def _with_fixed_split(data: Dataset, plan: Plan) -> Dataset:
    """The data with the run's split written in, so that other labels or seeds cannot move it."""
    split = plan.split(data)
    validation = split.validation
    # The run cannot validate a class that it never trains, so neither baseline does.
    validation = validation[np.isin(data.label.codes[validation], data.label.codes[split.train])]
    roles = np.zeros(len(data), np.int64)
    roles[split.train], roles[validation] = 1, 2
    return replace(data, role=Column(("unused", "train", "validation"), roles), origin=None)


def _with_domain_loss(on_classes: Features, on_domains: Features) -> list[dict[str, float | None]]:
    losses = {record["step"]: record["task"] for record in on_domains.curves}
    return [{**record, "domain_task": losses.get(record["step"])} for record in on_classes.curves]
