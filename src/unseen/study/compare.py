"""The main job: every method, on every fold, with every seed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from unseen.data.dataset import Dataset
from unseen.learners.registry import AUTO, head_names
from unseen.learners.settings import DECISION_SETTINGS, MACHINE_SETTINGS
from unseen.learners.variants import parse_variant
from unseen.model.migrate import reading_advice
from unseen.presets import preset_named
from unseen.runs.adapted_scores import ADAPTED
from unseen.runs.claim import require_same_code, require_same_run, write_record
from unseen.runs.operating import move_to
from unseen.runs.plan import Plan
from unseen.runs.private import REQUEST, write_request
from unseen.runs.record import RunRecord
from unseen.runs.repair import is_unidentified, reopen_damaged
from unseen.runs.stored import CONFIG, RESULT, StoredRun, find_runs, identified
from unseen.study.argument_checks import check_arguments
from unseen.study.auto.shortlist import Shortlist, choose, shortlist
from unseen.study.continuing import begun_defaults
from unseen.study.dry_run import OnPlan, plan_of
from unseen.study.execute import Job, checked_executor, execute, records_of
from unseen.study.folds import folds_of
from unseen.study.frozen import announce_view
from unseen.study.planning import redraws_images
from unseen.study.restate import restate
from unseen.study.time_estimate import look_ahead
from unseen.study.time_limit import cuts_for
from unseen.support.deadline import Deadline
from unseen.support.errors import UnseenError, Unsuitable, UserError
from unseen.support.files import slug
from unseen.support.outputs import claimed, require_replaceable
from unseen.support.progress import log

RUNS = "runs"


@dataclass(frozen=True)
class Compared:
    runs: list[StoredRun]
    """All that the folder holds, those that were asked for first."""
    left_out: dict[str, str]
    """Why each method that has no runs has none."""
    failures: dict[str, str]
    """The cause, by folder."""
    device: str


@contextmanager
def compared(
    data: Dataset,
    out: Path,
    *,
    methods: Sequence[str],
    holdout: Sequence[str],
    seeds: int,
    folds: int | None,
    preset: str,
    overrides: Mapping[str, Any],
    workers: int | None,
    executor: str,
    deadline: Deadline | None,
    on_plan: OnPlan | None,
) -> Iterator[Compared]:
    """Do the runs that `out` lacks, and hold it while the caller writes the report."""
    engine, usual = checked_executor(executor, workers), preset_named(preset).methods
    usual = tuple(name for name in usual if data.target != "number" or not redraws_images(name))
    check_arguments(methods or usual, preset, overrides)
    held_out, left_out = folds_of(data, holdout, folds), dict[str, str]()
    stored = identified(find_runs([out / RUNS]))
    defaults = begun_defaults(data, stored, preset)
    if _has_networks(methods or usual, preset, stored):
        # A network cannot train on its validation images, so the heads beside it do not either.
        defaults["refit"] = False

    def planner(saved: Mapping[str, Any], seeds: int) -> list[Shortlist]:
        values = {**saved, **overrides}
        plan = partial(shortlist, data, preset=preset, defaults=defaults, overrides=values)
        lists = _plan_all(plan, methods, usual, held_out, left_out)
        # Seeds last, so that an interrupted comparison has a whole table as early as it can.
        return [each.with_seed(seed) for seed in range(seeds) for each in lists]

    cuts = cuts_for(data, planner, seeds, deadline, out, engine)
    wanted = {_folder(out, each.asked): each for each in cuts.runs(planner, seeds)}
    for method, reason in left_out.items():
        log.warning("Leaving out %s: %s", method, reason)
    refitted = [run for run in stored if defaults.get("refit") is False and _is_refitted(run)]
    chosen = {_folder(out, Plan.of(run.record), 0): run for run in stored if run not in refitted}
    for folder, each in wanted.items():
        if sibling := chosen.get(_folder(out, each.asked, 0)):
            wanted[folder] = each.as_chosen_in(sibling.record)
    first = next(iter(wanted.values())).asked
    for run in refitted:
        wanted[run.folder] = wanted.get(run.folder) or _without_refit(run.record, first)
    jobs = [Job(each, folder) for folder, each in wanted.items()]
    _require_same_comparison(data, out, jobs)
    announce_view([job.plan for job in jobs])
    if on_plan:
        on_plan(plan_of(data, jobs))
    cuts.remember(out)
    reopen_damaged(wanted)
    if pending := [job.wanted for job in jobs if not StoredRun(job.folder).finished]:
        workers = look_ahead(data, pending, engine, out)
    with claimed(out):
        _require_same_comparison(data, out, jobs)
        write_request(records := records_of(data, jobs), out)
        if refitted:
            log.info("Solving the heads again, on the images that the other methods train on.")
        for run in refitted:
            (run.folder / RESULT).unlink(missing_ok=True)
            (run.folder / ADAPTED).unlink(missing_ok=True)
            write_record(choose(data, wanted[run.folder]).record(data), run.folder)
        for job in jobs if data.per else ():  # a patient's answer can depend on the positive class
            restate(data, job.wanted, job.folder)
        for run in identified(find_runs([out / RUNS])):
            move_to(run, records[0])
        failures = execute(data, jobs, workers=workers, executor=executor)
        order = {folder: position for position, folder in enumerate(wanted)}
        runs = sorted(find_runs([out / RUNS]), key=lambda run: order.get(run.folder, len(order)))
        if failures and not any(run.finished for run in runs):
            raise UnseenError(f"Every run failed. The first: {failures[jobs[0].folder]}")
        causes = {str(folder): cause for folder, cause in failures.items()}
        yield Compared(runs, left_out, causes, first.settings.device)


def _has_networks(methods: Sequence[str], preset: str, stored: Sequence[StoredRun]) -> bool:
    """A comparison that an earlier release began goes on as it began."""
    recipes = {parse_variant(method).recipe for method in methods}
    if AUTO in recipes:
        recipes = recipes - {AUTO} | {each.recipe for each in preset_named(preset).candidates}
    recipes |= {run.record.recipe for run in stored}
    return not recipes <= set(head_names()) and not any(run.is_old for run in stored)


def _is_refitted(run: StoredRun) -> bool:
    return run.record.settings.refit and "refit" not in run.record.overrides


def _without_refit(record: RunRecord, now: Plan) -> Shortlist:
    kept = {name: getattr(now.settings, name) for name in DECISION_SETTINGS}
    overrides = {key: value for key, value in record.overrides.items() if key not in kept}
    overrides |= {key: value for key, value in now.overrides.items() if key in kept}
    settings = replace(record.settings, refit=False, **kept)
    return Shortlist(replace(Plan.of(record), settings=settings, overrides=overrides))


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


def _folder(out: Path, plan: Plan, seed: int | None = None) -> Path:
    method = "+".join(sorted(plan.name.split("+")))
    if plan.variant:
        method += "." + slug(",".join(map("=".join, sorted(plan.variant.values.items()))))
    fold = slug(plan.holdout[0]) if len(plan.holdout) == 1 else slug("\n".join(plan.holdout))
    return out / RUNS / f"{method}.{fold}.seed{plan.seed if seed is None else seed}"


def _require_same_comparison(data: Dataset, out: Path, jobs: Sequence[Job]) -> None:
    """More methods, folds or seeds extend a comparison. Anything else would be mixed in."""
    if (out / CONFIG).exists():
        raise UserError(f"{out} holds a single run, not a comparison. Choose another --out.")
    if not (out / RUNS).is_dir() and any(
        (out / f).exists() for f in ("results.csv", "report.html")
    ):
        raise UserError(f"{out} already holds results that would be lost. Choose another --out.")
    require_replaceable(out / REQUEST)
    for job in jobs:
        if not is_unidentified(job.folder):
            require_same_run(job.plan.record(data), job.folder, DECISION_SETTINGS | {"refit"})
    now = jobs[0].plan
    fold_of = {domain: job.plan.holdout for job in jobs for domain in job.plan.holdout}
    records = records_of(data, jobs)
    for run in identified(find_runs([out / RUNS])):
        for record in records:
            require_same_code(record, run)
        then, held_out, advice = run.record, run.record.holdout, ""
        given = {key for key in {*then.overrides, *now.overrides} if "." not in key}
        given -= {key for each in (then.variant, now.variant) if each for key in each.values}
        if then.overrides.get("view", "auto") == now.overrides.get("view", "auto"):
            given -= {"view"}  # or `auto` has chosen for each fold
        changed = [
            f"{key} was {getattr(then.settings, key)}"
            for key in sorted({"preset", *given} - MACHINE_SETTINGS)
            if getattr(then.settings, key) != getattr(now.settings, key)
            and (run.is_old or key not in DECISION_SETTINGS)
        ]
        if then.data.fingerprint != data.fingerprint:
            changed.append("the images or labels were different")
            advice = reading_advice(run.config)
        if any(fold_of.get(domain, held_out) != held_out for domain in held_out):
            changed.append("the domains were held out in other folds")
        if changed:
            raise UserError(
                f"{out} holds a comparison with other settings: {', '.join(changed)}. "
                f"Repeat those settings, or choose another --out.{advice}"
            )
