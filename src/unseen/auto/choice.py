"""`auto`: the best recipe that we know for a preset, chosen on source domains alone."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from unseen.auto.candidates import Candidate, candidates
from unseen.core.registry import AUTO
from unseen.core.settings import MACHINE_SETTINGS
from unseen.data.dataset import Dataset
from unseen.runs.stored import StoredRun
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import Unsuitable, UserError
from unseen.support.files import fingerprint, read_versioned, write_json
from unseen.support.progress import progress
from unseen.support.version import __version__
from unseen.training.build import build
from unseen.training.folds import deal
from unseen.training.heldout import balanced_accuracy, predict_rows
from unseen.training.plan import Plan, make_plan
from unseen.training.rebuild import stored_plan

_FORMAT = 1
_MOST_FOLDS = 3
_TRIAL_SHARE, _FEWEST_TRIAL_STEPS = 0.1, 200
_CLEAR_GAIN = 0.003


def plan_method(
    data: Dataset,
    method: str,
    *,
    holdout: Sequence[str] = (),
    seed: int = 0,
    preset: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Plan:
    """`make_plan`, except that `auto` gets a provisional plan for `choose` to settle."""
    is_auto = method.strip().lower() == AUTO
    recipe = "erm" if is_auto else method
    plan = make_plan(data, recipe, holdout=holdout, seed=seed, preset=preset, overrides=overrides)
    return replace(plan, alias=AUTO) if is_auto else plan


def choose(data: Dataset, provisional: Plan) -> Plan:
    """Try each candidate briefly with source domains held out in turn, and plan the best."""
    plans = suitable_plans(data, provisional)
    scores = _scores(data, provisional, plans)
    chosen = next(iter(plans))
    if scores:
        chosen = next(c for c in scores if scores[c] >= max(scores.values()) - _CLEAR_GAIN)
    return _settled(provisional, plans[chosen], {"chosen": chosen, "candidates": scores})


def as_begun(provisional: Plan, run: StoredRun) -> Plan:
    """The plan that an unfinished run chose. Trials on another machine might choose another."""
    machine = {name: getattr(provisional.settings, name) for name in MACHINE_SETTINGS}
    begun = stored_plan(run)
    begun = replace(begun, settings=replace(begun.settings, **machine), notes=provisional.notes)
    return _settled(provisional, begun, run.config["tags"]["choice"])


def _settled(provisional: Plan, chosen: Plan, choice: dict[str, Any]) -> Plan:
    tags = {**provisional.tags, "choice": choice}
    return replace(chosen, alias=AUTO, overrides=provisional.overrides, tags=tags)


def suitable_plans(data: Dataset, provisional: Plan) -> dict[str, Plan]:
    """By name, the candidates that can run here. What the user set wins over their values."""
    settings = provisional.settings
    plans: dict[str, Plan] = {}
    for candidate in candidates(settings.preset, settings.channels == 3):
        with suppress(Unsuitable):
            plan = _plan(data, candidate, provisional)
            # The user's values can make two candidates one.
            if _identity(plan) not in map(_identity, plans.values()):
                plans[candidate.name_given(provisional.overrides)] = plan
    return plans or {"plain training": provisional}


def _plan(data: Dataset, candidate: Candidate, provisional: Plan) -> Plan:
    return make_plan(
        data,
        candidate.recipe,
        holdout=provisional.holdout,
        seed=provisional.seed,
        preset=provisional.settings.preset,
        overrides=candidate.values | provisional.overrides,
    )


def _scores(data: Dataset, provisional: Plan, plans: dict[str, Plan]) -> dict[str, float]:
    """Each candidate's mean balanced accuracy on the source domains that its trials left out."""
    sources = [code for code, name in enumerate(data.domains) if name not in provisional.holdout]
    if len(plans) < 2 or len(sources) < 2:
        return {}
    folds = deal(data, sources, min(len(sources), _MOST_FOLDS))
    trials = {}
    for name, plan in plans.items():
        with suppress(UserError):  # a fold can leave too few domains or classes
            trials[name] = [_trial(data, plan, fold) for fold in folds]
    if len(trials) < 2:
        return {}

    # Trials do not depend on the run's seed, so a comparison's seeds share them.
    source_rows = np.flatnonzero(np.isin(data.domain.codes, sources))
    described = {name: _identity(each[0]) for name, each in trials.items()}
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
    return make_plan(
        data,
        plan.recipe,
        holdout=[*plan.holdout, *(data.domains[code] for code in fold)],
        preset=plan.settings.preset,
        overrides=plan.overrides | {"steps": shortened, "epochs": None},
    )


def _identity(plan: Plan) -> list[Any]:
    settings = {k: v for k, v in asdict(plan.settings).items() if k not in MACHINE_SETTINGS}
    return [plan.recipe, settings, plan.options]


def _score(data: Dataset, trial: Plan, fold: Sequence[int]) -> list[float]:
    built = build(data, trial, alone=True)
    with tempfile.TemporaryDirectory() as unused:
        built.prepare(Path(unused), lambda note: None)
    with progress("auto: a trial on source domains", trial.settings.steps) as advance:
        for _ in built.trainer.steps():
            advance(1)
    built.trainer.finish()
    test = built.split.test
    by_domain = [test[data.domain.codes[test] == code] for code in fold]
    return [
        balanced_accuracy(data.label.codes[rows], predict_rows(built, rows)[0])
        for rows in by_domain
    ]
