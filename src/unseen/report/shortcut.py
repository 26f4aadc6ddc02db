"""How far the recommended method would lean on the site, if it were trained on all of them."""

from dataclasses import replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.model.folder import open_model
from unseen.runs.evidence import Scores, shortcut_in
from unseen.runs.plan import Plan
from unseen.runs.stored import StoredRun
from unseen.stats.shortcut import Shortcut, classes_follow_sites
from unseen.study.run import fitted_in_memory

_MOST_IMAGES = 600


def shortcut_for(run: StoredRun, data: Dataset, device: str) -> Shortcut | None:
    """On frozen features the method is fitted once more. Otherwise the run's own model is used."""
    if data.target != "class" or not classes_follow_sites(data.counts()):
        return None
    plan = Plan.of(run.record)
    if plan.settings.frozen:
        plan = replace(plan, holdout=(), settings=replace(plan.settings, device=device))
        fitted = fitted_in_memory(data, plan, "Measuring the shortcut")
        return shortcut_in(data, fitted.validation)
    split, model = run.split() or plan.split(data), open_model(run.folder, device)
    unseen = np.random.default_rng(0).permutation(np.concatenate([split.validation, split.test]))
    rows = np.sort(unseen[:_MOST_IMAGES])
    scores = Scores.of(data, model.classes, rows, model.read_data(data, rows).logits)
    return shortcut_in(data, scores)
