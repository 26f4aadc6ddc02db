"""`compare` and `train`: the calls beneath the commands of the same names."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unseen.api.arguments import Names, Place, check_reading, names_in, out_folder
from unseen.data.checks import warn_of
from unseen.data.dataset import Dataset
from unseen.data.load import load_data
from unseen.learners.registry import AUTO
from unseen.model.migrate import given_values
from unseen.presets import default_preset, preset_named
from unseen.runs.claim import require_same_run
from unseen.runs.repair import reopen_damaged
from unseen.runs.stored import CONFIG, StoredRun, find_runs, identified
from unseen.runs.stored_data import as_known_to
from unseen.study.argument_checks import check_arguments, listed_recipes, warn_of_idle_settings
from unseen.study.auto.shortlist import Shortlist, carry_out, shortlist
from unseen.study.compare import compared
from unseen.study.continuing import begun_defaults
from unseen.study.dry_run import OnPlan, plan_of
from unseen.study.execute import Job, checked_executor
from unseen.study.frozen import announce_view
from unseen.study.restate import RESTATED, restate
from unseen.study.run import on_one_process
from unseen.study.time_estimate import fill_caches
from unseen.study.time_limit import cuts_for
from unseen.study.verdicts import add_evidence, runs_like
from unseen.support.deadline import TimeLimit, deadline_of
from unseen.support.errors import UserError
from unseen.support.progress import log, show_messages
from unseen.targets.units import require_per

if TYPE_CHECKING:
    from torch import nn

    from unseen.report.comparison import Comparison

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
    backbone: "str | nn.Module | None" = None,
    image_size: int | None = None,
    view: str | None = None,
    steps: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    metric: str | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    max_error: float | None = None,
    pool: str | None = None,
    by: Names | None = None,
    adapt: int | Iterable[int] | None = None,
    workers: int | None = None,
    executor: str = "local",
    time_limit: TimeLimit | None = None,
    on_plan: OnPlan | None = None,
    **reading: Any,
) -> "Comparison":
    """Hold out each domain in turn, train each method on the others, and write the report.

    Args:
        data: A folder, archive, table, DataFrame or benchmark's name, or a `Dataset`.
        out: The folder to write. Calling again with the same one continues the work.
        methods: Such as "erm,poem+swad,auto". The preset gives the default.
        holdout: The only domains to hold out.
        seeds: Runs of each method for each fold.
        folds: Hold the domains out in this many groups.
        preset: The source of the defaults, such as "quick" or "finetune".
        backbone: A timm or Hugging Face name, a folder, or a `torch.nn.Module`.
        image_size: The side of the square that the backbone sees.
        view: How a frozen backbone sees an image: auto, square, whole or tiles.
        steps: Training steps of the gradient methods.
        device: auto, cpu, cuda, cuda:N or mps.
        settings: What `--set` takes, such as `{"lr": 1e-4, "coral.weight": 2}`.
        metric: What ranks the methods.
        positive: Of two classes, the one to detect.
        specificity: Set the threshold so as to reach this on the sources.
        sensitivity: The same, in place of `specificity`.
        max_error: The error rate allowed among the answers that are not referred.
        pool: With `per`, "mean" or "any": how the images of a patient or part are joined.
        by: Columns whose subgroups are scored too.
        adapt: Numbers of labels with which to try `adapt` at each held-out site.
        workers: Runs at a time.
        executor: Where they run: "local", "ray" or "slurm:...".
        time_limit: Seconds, or a time such as "5m".
        on_plan: Is given the table of `--dry-run` before any run begins, and may raise to stop.
        **reading: The arguments of `load_data`, such as `label_column`.

    Returns:
        The results, which print as a summary. Runs that failed are in its `failures`.

    Example:
        >>> print(compare("scans.csv", methods="auto", out="runs/scans"))
    """
    from unseen.report.files import require_ours
    from unseen.report.finish import report_on
    from unseen.report.options import ReportOptions
    from unseen.study.rehearse_adapting import checked_counts

    deadline = deadline_of(time_limit)
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"seeds must be at least 1, and at most {MAX_SEEDS:,}.")
    checked_executor(executor, workers)
    labels_to_give, recipes = checked_counts(adapt), listed_recipes(methods)
    overrides = overrides_of(settings, backbone, image_size, steps, device, view)
    overrides |= _decisions(positive, specificity, sensitivity, max_error, pool)
    check_arguments(recipes, preset, overrides)
    dataset, held_out = sites_of(data, reading, preset, holdout, out)
    options = ReportOptions.of(dataset, metric, overrides.get("positive"), names_in(by))
    _check_target(dataset, overrides, labels_to_give)
    if not overrides.keys() & {"specificity", "sensitivity"} and overrides.get("pool") != "any":
        overrides.pop("positive", None)  # alone it changes no label, so the runs stay the same
    require_ours(folder := out_folder(out, executor))
    with compared(
        dataset,
        folder,
        methods=recipes,
        holdout=held_out,
        seeds=seeds,
        folds=folds,
        preset=preset or default_preset(dataset.benchmark),
        overrides=overrides,
        workers=workers,
        executor=executor,
        deadline=deadline,
        on_plan=on_plan,
    ) as done:
        return report_on(
            dataset,
            done.runs,
            folder,
            options=options,
            left_out=done.left_out,
            failures=done.failures,
            adapt=labels_to_give,
            device=done.device,
            deadline=deadline,
        )


def train(
    data: Any,
    *,
    out: Place | None = None,
    method: str = AUTO,
    holdout: Names | None = None,
    seed: int = 0,
    preset: str | None = None,
    backbone: "str | nn.Module | None" = None,
    image_size: int | None = None,
    view: str | None = None,
    steps: int | None = None,
    device: str | None = None,
    settings: Mapping[str, Any] | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    max_error: float | None = None,
    pool: str | None = None,
    intended_use: str | None = None,
    comparison: Place | None = None,
    workers: int | None = None,
    executor: str = "local",
    time_limit: TimeLimit | None = None,
    on_plan: OnPlan | None = None,
    **reading: Any,
) -> StoredRun:
    """Train one model, on all domains unless some are held out.

    Arguments that are not listed here are those of `compare`.

    Args:
        data: A folder, archive, table, DataFrame or benchmark's name, or a `Dataset`.
        out: The model's folder. Without it, a new folder is made and named in a message.
        method: Such as "auto" or "poem+swad".
        seed: The seed of every random draw.
        intended_use: What the model is for, in words for its card.
        comparison: The `out` of a `compare` that tested the same method and settings. A trained
            network takes its verdict from there. The default head holds its sites out itself.
        workers: How many workers share a frozen backbone's work.

    Returns:
        The stored run, which can be given to `load_model`, `evaluate` and the others.

    Example:
        >>> load_model(train("scans.csv", out="model")).predict("new-scan.png")
    """
    deadline = deadline_of(time_limit)
    engine = checked_executor(executor, workers) if workers or executor != "local" else None
    overrides = overrides_of(settings, backbone, image_size, steps, device, view)
    overrides |= _decisions(positive, specificity, sensitivity, max_error, pool)
    overrides |= {} if intended_use is None else {"intended_use": intended_use}
    check_arguments([method], preset, overrides)
    dataset, held_out = sites_of(data, reading, preset, holdout, out)
    _check_target(dataset, overrides)
    preset, folder = preset or default_preset(dataset.benchmark), out_folder(out, executor)
    begun = [StoredRun(folder)] if (folder / CONFIG).exists() else []
    defaults = begun_defaults(dataset, begun, preset)
    plan = partial(
        shortlist, dataset, method, holdout=held_out, seed=seed, preset=preset, defaults=defaults
    )

    def planner(saved: Mapping[str, Any], seeds: int) -> list[Shortlist]:
        return [plan(overrides={**saved, **overrides})]

    cuts = cuts_for(dataset, planner, 1, deadline, folder)
    (wanted,) = cuts.runs(planner, 1)
    may_differ = frozenset() if any(run.is_old for run in identified(begun)) else RESTATED
    require_same_run(record := wanted.asked.record(dataset), folder, may_differ)
    evidence = [] if comparison is None else runs_like(dataset, record, Path(comparison))
    announce_view([wanted.asked])
    if on_plan:
        on_plan(plan_of(dataset, [Job(wanted, folder)]))
    cuts.remember(folder)
    reopen_damaged([folder], needs_model=True)
    on_one_process(wanted.asked, lambda: restate(dataset, wanted, folder))
    if engine and not StoredRun(folder).finished:
        fill_caches(dataset, [wanted], engine, folder.absolute().parent)
    run = carry_out(dataset, wanted, folder)
    warn_of_idle_settings(run)
    on_one_process(wanted.asked, lambda: add_evidence(run, dataset, evidence))
    return StoredRun(folder)


def overrides_of(
    settings: Mapping[str, Any] | None,
    backbone: "str | nn.Module | None",
    image_size: int | None,
    steps: int | None,
    device: str | None,
    view: str | None = None,
) -> dict[str, Any]:
    named = {"backbone": backbone, "image_size": image_size, "steps": steps, "device": device}
    named["view"] = view
    given = {key: value for key, value in named.items() if value is not None}
    given = given_values(settings or {}) | given
    if all(isinstance(given.get(name, ""), str) for name in ("backbone", "augment")):
        return given
    from unseen.deep.training.own_code import with_code_named

    return with_code_named(given)


def _decisions(
    positive: str | int | None,
    specificity: float | None,
    sensitivity: float | None,
    max_error: float | None,
    pool: str | None,
) -> dict[str, Any]:
    rates = {"specificity": specificity, "sensitivity": sensitivity, "max_error": max_error}
    named = rates | {"pool": pool, "positive": None if positive is None else str(positive)}
    return {key: value for key, value in named.items() if value is not None}


def _check_target(data: Dataset, overrides: Mapping[str, Any], adapt: Iterable[int] = ()) -> None:
    require_per(overrides.get("pool"), data.per)
    if adapt and (data.target != "class" or data.per):
        raise UserError(
            "--adapt rehearses a classifier of single images. Leave it out. `unseen adapt` "
            "measures its own gain for any target."
        )


def sites_of(
    data: Any,
    reading: Mapping[str, Any],
    preset: str | None,
    holdout: Names | None,
    out: Place | None,
) -> tuple[Dataset, list[str]]:
    """The data as its runs know it, and the domains to hold out."""
    if preset and preset_named(preset).paper and not isinstance(data, Dataset):
        # The papers' protocols split whole domains, image by image.
        reading = {
            **reading,
            "use_test": True,
            "group_column": reading.get("group_column") or "none",
        }
    dataset = loaded(data, reading)
    held_out = [dataset.domain_index(name) for name in names_in(holdout)]
    named = as_known_to(identified(find_runs([Path(out)] if out else [])), dataset)
    if named.domains != dataset.domains and len(named.domains) > 1:
        log.info("The domains are patients, so they are numbered in the order of their names.")
    return named, [named.domains[index] for index in held_out]


def loaded(data: Any, reading: Mapping[str, Any]) -> Dataset:
    check_reading(reading)
    show_messages()
    dataset = load_data(data, **reading)
    warn_of(dataset.problems)
    return dataset
