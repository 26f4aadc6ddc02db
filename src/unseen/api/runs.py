"""`compare` and `train`: the calls beneath the commands of the same names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from torch import nn

from unseen.api.arguments import Names, Place, check_reading, names_in, out_folder
from unseen.data.checks import warn_of
from unseen.data.dataset import Dataset
from unseen.data.load import load_data
from unseen.deep.training.own_code import with_code_named
from unseen.learners.registry import AUTO
from unseen.presets import default_preset
from unseen.report.comparison import Comparison
from unseen.report.options import ReportOptions
from unseen.runs.argument_checks import check_arguments, listed_recipes, warn_of_idle_settings
from unseen.runs.claim import edition_begun_in, require_same_run
from unseen.runs.repair import reopen_damaged
from unseen.runs.stored import CONFIG, StoredRun
from unseen.study.auto.shortlist import Shortlist, carry_out, shortlist
from unseen.study.compare import run_comparison
from unseen.study.dry_run import stop_if_dry
from unseen.study.execute import Job, checked_executor
from unseen.study.rehearse_adapting import checked_counts
from unseen.study.time_limit import economy_for
from unseen.support.deadline import TimeLimit, deadline_of
from unseen.support.errors import UserError
from unseen.support.progress import log, show_messages

MAX_SEEDS = 1_000


def compare(
    data: Any,
    *,
    out: Place | None = None,
    methods: str | Iterable[str] | None = None,
    holdout: Names | None = None,
    seeds: int = 3,
    folds: int | None = None,
    preset: str | None = None,
    backbone: str | nn.Module | None = None,
    image_size: int | None = None,
    steps: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    metric: str | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    by: Names | None = None,
    adapt: int | Iterable[int] | None = None,
    workers: int | None = None,
    executor: str = "local",
    time_limit: TimeLimit | None = None,
    **reading: Any,
) -> Comparison:
    """Hold out each domain in turn, train each method on the others, and write the report.

    `data` is a `Dataset`, or anything that `load_data` takes, whose other arguments are `reading`.
    `settings` holds what `--set` would: `{"lr": 1e-4, "coral.weight": 2}`. Calling again with the
    same `out` continues; without one, the files last until Python exits.
    Runs that failed are listed in the result's `failures`. `time_limit` is seconds, or "5m".
    """
    deadline = deadline_of(time_limit)
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"seeds must be at least 1, and at most {MAX_SEEDS:,}.")
    checked_executor(executor, workers)
    labels_to_give = checked_counts(adapt)
    recipes = listed_recipes(methods)
    overrides = overrides_of(settings, backbone, image_size, steps, device)
    overrides |= _point(positive, specificity, sensitivity)
    check_arguments(recipes, preset, overrides)
    dataset = loaded(data, reading)
    options = ReportOptions.of(dataset, metric, overrides.get("positive"), names_in(by))
    if not overrides.keys() & {"specificity", "sensitivity"}:
        overrides.pop("positive", None)  # alone it changes no label, so the runs stay the same
    comparison = run_comparison(
        dataset,
        folder := out_folder(out, executor),
        methods=recipes,
        holdout=names_in(holdout),
        seeds=seeds,
        folds=folds,
        preset=preset or default_preset(dataset.benchmark),
        overrides=overrides,
        options=options,
        workers=workers,
        executor=executor,
        deadline=deadline,
        adapt=labels_to_give,
    )
    return replace(comparison, folder=folder)


def train(
    data: Any,
    *,
    out: Place | None = None,
    method: str = AUTO,
    holdout: Names | None = None,
    seed: int = 0,
    preset: str | None = None,
    backbone: str | nn.Module | None = None,
    image_size: int | None = None,
    steps: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    time_limit: TimeLimit | None = None,
    **reading: Any,
) -> StoredRun:
    """Train one model, on all domains unless some are held out.

    The arguments are those of `compare`. The result can be given to `load_model`.
    """
    deadline = deadline_of(time_limit)
    overrides = overrides_of(settings, backbone, image_size, steps, device)
    overrides |= _point(positive, specificity, sensitivity)
    check_arguments([method], preset, overrides)
    dataset = loaded(data, reading)
    preset, folder = preset or default_preset(dataset.benchmark), out_folder(out)
    edition = edition_begun_in(folder, preset) if (folder / CONFIG).exists() else None
    plan = partial(
        shortlist,
        dataset,
        method,
        holdout=names_in(holdout),
        seed=seed,
        preset=preset,
        edition=edition,
    )

    def planner(saved: Mapping[str, Any], seeds: int) -> list[Shortlist]:
        return [plan(overrides={**saved, **overrides})]

    economy = economy_for(dataset, planner, 1, deadline, folder)
    (wanted,) = economy.runs(planner, 1)
    require_same_run(wanted.asked.record(dataset), folder)
    stop_if_dry(dataset, [Job(wanted, folder)])
    economy.remember(folder)
    reopen_damaged([folder], needs_model=True)
    run = carry_out(dataset, wanted, folder)
    warn_of_idle_settings(run)
    return run


def overrides_of(
    settings: Mapping[str, Any] | None,
    backbone: str | nn.Module | None,
    image_size: int | None,
    steps: int | None,
    device: str | None,
) -> dict[str, Any]:
    named = {"backbone": backbone, "image_size": image_size, "steps": steps, "device": device}
    given = {key: value for key, value in named.items() if value is not None}
    return with_code_named({**(settings or {}), **given})


def _point(
    positive: str | int | None, specificity: float | None, sensitivity: float | None
) -> dict[str, Any]:
    name = None if positive is None else str(positive)
    named = {"positive": name, "specificity": specificity, "sensitivity": sensitivity}
    return {key: value for key, value in named.items() if value is not None}


def loaded(data: Any, reading: Mapping[str, Any]) -> Dataset:
    check_reading(reading)
    show_messages()
    dataset = load_data(data, **reading)
    warn_of(dataset.problems)
    return dataset
