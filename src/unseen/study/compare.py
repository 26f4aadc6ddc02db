"""The main job: every method, on every fold, with every seed."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from unseen.data.dataset import Dataset
from unseen.learners.settings import MACHINE_SETTINGS
from unseen.presets import preset_named
from unseen.report.comparison import Comparison, summarize
from unseen.report.files import require_ours, write_report
from unseen.report.options import ReportOptions
from unseen.report.views import store_views
from unseen.runs.argument_checks import check_arguments
from unseen.runs.claim import claimed, edition_begun_in, require_same_code, require_same_run
from unseen.runs.folds import folds_of
from unseen.runs.plan import Plan
from unseen.runs.repair import follow_data, is_unidentified, reopen_damaged
from unseen.runs.stored import CONFIG, StoredRun, find_runs, identified
from unseen.study.auto.shortlist import Shortlist, shortlist
from unseen.study.dry_run import stop_if_dry
from unseen.study.execute import Job, checked_executor, execute
from unseen.study.rehearse_adapting import rehearse
from unseen.study.time_estimate import look_ahead
from unseen.study.time_limit import economy_for
from unseen.support.deadline import Deadline
from unseen.support.errors import UnseenError, Unsuitable, UserError
from unseen.support.files import slug
from unseen.support.progress import log

RUNS = "runs"
_SECONDS_FOR_VIEWS = 15


def run_comparison(
    data: Dataset,
    out: Path,
    *,
    methods: Sequence[str],
    holdout: Sequence[str],
    seeds: int,
    folds: int | None,
    preset: str,
    overrides: Mapping[str, Any],
    options: ReportOptions,
    workers: int | None,
    executor: str,
    deadline: Deadline | None = None,
    adapt: Sequence[int] = (),
) -> Comparison:
    edition, engine = edition_begun_in(out / RUNS, preset), checked_executor(executor, workers)
    usual = preset_named(preset, edition).methods
    check_arguments(methods or usual, preset, overrides)
    held_out, left_out = folds_of(data, holdout, folds), dict[str, str]()

    def planner(saved: Mapping[str, Any], seeds: int) -> list[Shortlist]:
        values = {**saved, **overrides}
        plan = partial(shortlist, data, preset=preset, edition=edition, overrides=values)
        lists = _plan_all(plan, methods, usual, held_out, left_out)
        # Seeds last, so that an interrupted comparison has a whole table as early as it can.
        return [each.with_seed(seed) for seed in range(seeds) for each in lists]

    economy = economy_for(data, planner, seeds, deadline, out, engine)
    seeded = economy.runs(planner, seeds)
    for method, reason in left_out.items():
        log.warning("Leaving out %s: %s", method, reason)
    jobs = list({(f := _folder(out, each.asked)): Job(each, f) for each in seeded}.values())
    _require_same_comparison(data, out, jobs)
    stop_if_dry(data, jobs)
    economy.remember(out)
    reopen_damaged(job.folder for job in jobs)
    if pending := [job.wanted for job in jobs if not StoredRun(job.folder).finished]:
        workers = look_ahead(data, pending, engine)
    with claimed(out):
        _require_same_comparison(data, out, jobs)
        follow_data(find_runs([out / RUNS]), data.origin)
        failures = execute(data, jobs, workers=workers, executor=executor)
        order = {job.folder: position for position, job in enumerate(jobs)}
        runs = sorted(find_runs([out / RUNS]), key=lambda run: order.get(run.folder, len(order)))
        if failures and not any(run.finished for run in runs):
            raise UnseenError(f"Every run failed. The first: {failures[jobs[0].folder]}")
        comparison = summarize(
            runs,
            left_out=left_out,
            failures={str(folder): cause for folder, cause in failures.items()},
            options=options,
        )
        if adapt:
            rehearse(data, comparison.leading, adapt, jobs[0].plan.settings.device)
        if deadline is None or deadline.seconds_left > _SECONDS_FOR_VIEWS:
            store_views(comparison.leading, data, out, jobs[0].plan.settings.device)
        else:
            log.info("No time is left for heatmaps. The same command again adds them.")
        write_report(comparison, out)
    return comparison


def _plan_all(
    plan: Callable[..., Shortlist],
    named: Sequence[str],
    usual: Sequence[str],
    held_out: Sequence[tuple[str, ...]],
    left_out: dict[str, str],
) -> list[Shortlist]:
    """A shortlist per fold and method. A method that has none goes in `left_out`, with why."""
    by_method = []
    for method in named or usual:
        try:
            by_method.append([plan(method, holdout=fold) for fold in held_out])
        except Unsuitable as reason:
            if named:  # one that was asked for is excused only if holding out is the cause
                plan(method)
            left_out[method] = str(reason)
    if not by_method:
        raise UserError(" ".join(left_out.values()))
    return [each for fold in zip(*by_method, strict=True) for each in fold]


def _folder(out: Path, plan: Plan) -> Path:
    method = "+".join(sorted(plan.name.split("+")))
    if plan.variant:
        method += "." + slug(",".join(map("=".join, sorted(plan.variant.values.items()))))
    fold = slug(plan.holdout[0]) if len(plan.holdout) == 1 else slug("\n".join(plan.holdout))
    return out / RUNS / f"{method}.{fold}.seed{plan.seed}"


def _require_same_comparison(data: Dataset, out: Path, jobs: Sequence[Job]) -> None:
    """More methods, folds or seeds extend a comparison. Anything else would be mixed in."""
    if (out / CONFIG).exists():
        raise UserError(f"{out} holds a single run, not a comparison. Choose another --out.")
    if not (out / RUNS).is_dir() and any(
        (out / f).exists() for f in ("results.csv", "report.html")
    ):
        raise UserError(f"{out} already holds results that would be lost. Choose another --out.")
    require_ours(out)
    for job in jobs:
        if not is_unidentified(job.folder):
            require_same_run(job.plan.record(data), job.folder)
    now = jobs[0].plan
    folds = {job.plan.holdout for job in jobs}
    fold_of = {domain: fold for fold in folds for domain in fold}
    recipes = {job.plan.recipe: job.plan for job in jobs}
    records = [plan.record(data) for plan in recipes.values()]
    for run in identified(find_runs([out / RUNS])):
        for record in records:
            require_same_code(record, run)
        then, held_out = run.record, run.record.holdout
        given = {key for key in {*then.overrides, *now.overrides} if "." not in key}
        given -= {key for each in (then.variant, now.variant) if each for key in each.values}
        changed = [
            f"{key} was {getattr(then.settings, key)}"
            for key in sorted({"preset", *given} - MACHINE_SETTINGS)
            if getattr(then.settings, key) != getattr(now.settings, key)
        ]
        if then.data.fingerprint != data.fingerprint:
            changed.append("the images or labels were different")
        if any(fold_of.get(domain, held_out) != held_out for domain in held_out):
            changed.append("the domains were held out in other folds")
        if changed:
            raise UserError(
                f"{out} holds a comparison with other settings: {', '.join(changed)}. "
                "Repeat those settings, or choose another --out."
            )
