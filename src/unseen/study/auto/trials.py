"""Trying `auto`'s candidates briefly, with source domains held out in turn."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from unseen.data.dataset import Dataset
from unseen.runs.plan import Plan
from unseen.study.folds import deal
from unseen.study.planning import replanned
from unseen.study.run import fitted_in_memory
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, read_versioned, write_json
from unseen.support.version import __version__
from unseen.targets import TARGETS

_FORMAT = 1
_MOST_FOLDS = 3
_TRIAL_SHARE, _FEWEST_TRIAL_STEPS = 0.1, 200


def planned_trials(
    data: Dataset, plans: Mapping[str, Plan]
) -> tuple[list[list[int]], dict[str, list[Plan]]]:
    """Folds of source domains, and each candidate's trial on each. None without a contest."""
    holdout = next(iter(plans.values())).holdout
    sources = [code for code, name in enumerate(data.domains) if name not in holdout]
    if len(plans) < 2 or len(sources) < 2:
        return [], {}
    folds = deal(data, sources, min(len(sources), _MOST_FOLDS))
    trials = {}
    for name, plan in plans.items():
        with suppress(UserError):  # a fold can leave too few domains or classes
            trials[name] = [_trial(data, plan, fold) for fold in folds]
    return (folds, trials) if len(trials) > 1 else ([], {})


def trial_scores(data: Dataset, plans: Mapping[str, Plan]) -> dict[str, float]:
    """Each candidate's mean by the first metric, on the source domains that its trials left out."""
    folds, trials = planned_trials(data, plans)
    if not trials:
        return {}
    # Trials do not depend on the run's seed, so a comparison's seeds share them.
    source_rows = np.flatnonzero(np.isin(data.domain.codes, np.concatenate(folds)))
    described = {name: each[0].learning for name, each in trials.items()}
    key = fingerprint(__version__, data.fingerprint_of(source_rows), described)
    entry = cache_folder("choices") / f"{key}.json"
    with entry_lock(entry):
        with suppress(UserError):
            return read_versioned(entry, _FORMAT)["scores"]
        scores = {}
        for name, each in trials.items():
            by_fold = [_score(data, trial, fold) for trial, fold in zip(each, folds, strict=True)]
            scores[name] = float(np.concatenate(by_fold).mean())
        write_json(entry, {"format": _FORMAT, "scores": scores})
    return scores


def _trial(data: Dataset, plan: Plan, fold: Sequence[int]) -> Plan:
    steps = plan.settings.steps
    shortened = min(steps, max(round(steps * _TRIAL_SHARE), _FEWEST_TRIAL_STEPS))
    holdout = [*plan.holdout, *(data.domains[code] for code in fold)]
    return replanned(data, plan, holdout, steps=shortened, epochs=None)


def _score(data: Dataset, trial: Plan, fold: Sequence[int]) -> list[float]:
    fitted, scores = fitted_in_memory(data, trial, "auto: a trial on source domains"), []
    target = TARGETS[data.target]
    for code in fold:
        rows = fitted.split.test[data.domain.codes[fitted.split.test] == code]
        logits = np.full((len(rows), len(data.outputs)), -np.inf, np.float32)
        logits[:, list(map(data.outputs.index, fitted.task.classes))] = fitted.outputs(rows)[1]
        found = target.metrics[0].measure(target.uncalibrated(data.truth[rows], logits))
        scores.append(found.value if found else 0)
    return scores
