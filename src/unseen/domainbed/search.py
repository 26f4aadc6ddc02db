"""Hyperparameter search under the DomainBed protocol."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from unseen.data.checks import warn_of
from unseen.data.dataset import Dataset
from unseen.data.splits import domainbed_seed
from unseen.domainbed.ranges import domainbed_names, draw, grid_points
from unseen.domainbed.results import ProtocolResults
from unseen.domainbed.results_jsonl import TAG, write_records
from unseen.domainbed.selection import (
    LEAVE_ONE_OUT,
    ORACLE,
    TRAINING_DOMAIN,
    checked_rules,
    needed_holdouts,
    select,
)
from unseen.learners.registry import AUTO, split_recipe
from unseen.learners.settings import MACHINE_SETTINGS
from unseen.presets import default_preset, preset_named
from unseen.report.files import PAGE, require_ours
from unseen.report.scores import described
from unseen.report.train_command import train_command, write_rename_file
from unseen.runs.claim import require_same_run
from unseen.runs.plan import Plan
from unseen.runs.private import REQUEST, write_request
from unseen.runs.repair import is_unidentified, reopen_damaged
from unseen.runs.stored import StoredRun, find_runs, identified
from unseen.study.auto.shortlist import Shortlist
from unseen.study.continuing import begun_defaults
from unseen.study.dry_run import OnPlan, plan_of
from unseen.study.execute import Job, checked_executor, execute, records_of
from unseen.study.planning import make_plan
from unseen.study.time_estimate import look_ahead
from unseen.support.errors import UnseenError, UserError
from unseen.support.files import slug
from unseen.support.outputs import claimed, require_replaceable


@dataclass(frozen=True)
class Search:
    """What to try. With a `grid`, its points replace the random configurations."""

    methods: Sequence[str]
    configurations: int = 20
    trials: int = 3
    grid: Mapping[str, Sequence[Any]] | None = None
    holdout: Sequence[str] = ()
    selection: Sequence[str] = (TRAINING_DOMAIN,)
    preset: str | None = None
    overrides: Mapping[str, Any] | None = None


def search(
    data: Dataset,
    wanted: Search,
    out: Path,
    *,
    workers: int | None = None,
    executor: str = "local",
    on_plan: OnPlan | None = None,
) -> tuple[ProtocolResults, dict[Path, str]]:
    """Train what `out` lacks, and write its tables. Also returns the failures, by folder."""
    warn_of(data.problems)
    jobs = search_jobs(data, wanted, out)
    _require_same_search(data, out, jobs)
    if on_plan:
        on_plan(plan_of(data, jobs))
    reopen_damaged(job.folder for job in jobs)
    if pending := [job.wanted for job in jobs if not StoredRun(job.folder).finished]:
        workers = look_ahead(data, pending, checked_executor(executor, workers), out)
    with claimed(out):
        write_request(records_of(data, jobs), out)
        failures = run_jobs(data, jobs, workers=workers, executor=executor)
        if len(failures) == len(jobs):
            raise UnseenError(f"Every run failed. The first: {failures[jobs[0].folder]}")
        whole = [run for run in find_runs([out]) if run.finished and not run.damaged_file]
        results = ProtocolResults.of(whole, wanted.selection)
        results.write(out)
    return results, failures


def run_jobs(
    data: Dataset, jobs: Sequence[Job], *, workers: int | None, executor: str
) -> dict[Path, str]:
    """Execute, and leave DomainBed's files with each finished run, even after an interruption."""
    for job in jobs:  # before `try`, or another run's folder would be written to
        require_same_run(job.plan.record(data), job.folder)
    try:
        return execute(data, jobs, workers=workers, executor=executor)
    finally:
        for job in jobs:
            if (run := StoredRun(job.folder)).finished:
                write_records(run, job.plan.tags[TAG]["args"])


def search_jobs(data: Dataset, wanted: Search, out: Path) -> list[Job]:
    preset = wanted.preset or default_preset(data.benchmark)
    definition, stored = preset_named(preset), identified(find_runs([out]))
    # Selection needs validation images that a head was not solved on.
    refit = any(run.record.settings.refit for run in stored)
    usual = begun_defaults(data, stored, preset) | {"refit": refit}
    planned = partial(make_plan, data, preset=preset, defaults=usual)
    given = dict(wanted.overrides or {})
    fixed = {**given, "score_all_domains": True}
    if not definition.paper and data.group is None:  # that split would tear groups apart
        fixed.setdefault("split", "domainbed")
    targets = sorted({data.domain_index(name) for name in wanted.holdout or data.domains})
    holdouts = _holdouts(data, checked_rules(wanted.selection), targets)
    _check_grid(wanted, given)

    jobs = []
    for trial, recipe in itertools.product(range(wanted.trials), dict.fromkeys(wanted.methods)):
        first = [data.domains[targets[0]]]
        defaults = planned(recipe, holdout=first, overrides=fixed)
        _check_split(data, defaults, wanted.selection)
        drawn = (draw(defaults, data.benchmark, n, trial) for n in range(wanted.configurations))
        points = grid_points(wanted.grid, list(defaults.options)) if wanted.grid else drawn
        label = {k: v for k, v in defaults.overrides.items() if k in set(given) - MACHINE_SETTINGS}
        for (number, point), envs in itertools.product(enumerate(points), holdouts):
            seed = domainbed_seed(data.name, defaults.recipe, envs, number, trial)
            plan = planned(
                recipe,
                holdout=[data.domains[env] for env in envs],
                seed=0 if definition.trials_share_a_seed else seed,
                overrides={**point, **fixed, "trial": trial},
            )
            args = {"hparams_seed": number}
            plan = tagged(plan, args=args, label=described(label), targets=targets)
            name = f"{slug(plan.recipe)}_{slug('+'.join(plan.holdout))}_t{trial}_c{number}"
            jobs.append(Job(Shortlist(plan), out / name))
    return jobs


def tagged(plan: Plan, **tag: Any) -> Plan:
    """The plan, with what its DomainBed records will need."""
    values = vars(plan.settings) | {
        f"{method}.{name}": value
        for method, options in plan.options.items()
        for name, value in options.items()
    }
    names = domainbed_names(list(plan.options))
    hparams = {name: values[ours] for name, ours in names.items()}
    if "beta1" in hparams:
        hparams["beta1"] = plan.settings.betas[0]
    hparams |= {key: values[key] for key in plan.overrides if key not in names.values()}
    return replace(plan, tags={TAG: {**tag, "hparams": hparams}})


def best_commands(results: ProtocolResults) -> dict[str, str]:
    """For each method, how to train the configuration that validated best over all targets."""
    rule = next((rule for rule in results.rules if rule != ORACLE), TRAINING_DOMAIN)
    commands = {}
    for sweep in results.sweeps:
        for row, trials in sweep.rows.items():
            ranked = []
            for number, runs in itertools.chain(*(found.items() for found in trials.values())):
                picks = [p for t in sweep.targets if (p := select(rule, {number: runs}, t))]
                if len(picks) == len(sweep.targets):
                    ranked.append((fmean(p.validation for p in picks), picks[0].checkpoint.folder))
            if ranked:
                run = StoredRun(max(ranked)[1])
                write_rename_file(run)
                own = ("trial", "score_all_domains", "split")
                commands[sweep.label(row)] = train_command(run, without=own)
    return commands


def _require_same_search(data: Dataset, out: Path, jobs: Sequence[Job]) -> None:
    runs = identified(find_runs([out]))
    if any(TAG not in run.record.tags for run in runs) or (not runs and (out / PAGE).exists()):
        raise UserError(f"{out} holds results that are not a search's. Choose another --out.")
    require_ours(out)
    require_replaceable(out / REQUEST)
    for job in jobs:
        if not is_unidentified(job.folder):
            require_same_run(job.plan.record(data), job.folder)


def _holdouts(data: Dataset, rules: Sequence[str], targets: Sequence[int]) -> list[list[int]]:
    least = 3 if LEAVE_ONE_OUT in rules else 2
    if len(data.domains) < least:
        raise UserError(
            f"This search needs {least} domains, as it holds out {least - 1} at a time, and the "
            f"data has {len(data.domains)}. Add domains"
            + (", or use --selection training-domain." if least == 3 else ".")
        )
    needed = (needed_holdouts(rule, t, len(data.domains)) for rule in rules for t in targets)
    return sorted(map(sorted, set(itertools.chain(*needed))), key=lambda envs: (len(envs), envs))


def _check_grid(wanted: Search, given: Mapping[str, Any]) -> None:
    if AUTO in wanted.methods:
        raise UserError(f"{AUTO} makes its own choices, so it cannot be searched. Use compare.")
    methods = {name for recipe in wanted.methods for name in split_recipe(recipe)}
    for key in wanted.grid or {}:
        if key in given:
            raise UserError(f"{key} is both set and searched. Keep one of the two.")
        if key in ("backbone", "weights", "preset", "trial", "split"):
            raise UserError(f"{key} cannot be searched: run one search for each value.")
        if "." in key and key.partition(".")[0] not in methods:
            raise UserError(f"The grid has {key}, and --methods does not name that method.")


def _check_split(data: Dataset, plan: Plan, selection: Sequence[str]) -> None:
    rows = plan.split(data)
    if ORACLE in selection and not len(rows.extra.get("out", ())):
        raise UserError(
            "The oracle selects on the held-out domain's out split, and this split has none. "
            "Use --set split=domainbed (on data without a fixed split), or another --selection."
        )
    if TRAINING_DOMAIN in selection and not len(rows.validation):
        raise UserError(
            "This split leaves no validation images to select on. "
            "Use --set split=stratified, or --selection leave-one-out."
        )
