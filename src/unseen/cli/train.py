import shlex
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import (
    Data,
    DataFlags,
    DryRun,
    Executor,
    Holdout,
    MaxError,
    Out,
    PointFlags,
    Pool,
    RunFlags,
    TimeLimit,
    print_and_stop,
    those_set,
)
from unseen.support.deadline import deadline_of


def train(
    data: Data,
    out: Out,
    run_flags: RunFlags,
    data_flags: DataFlags,
    point_flags: PointFlags,
    method: Annotated[str | None, typer.Option(help="Such as poem+swad.  [default: auto]")] = None,
    holdout: Holdout = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    max_error: MaxError = None,
    pool: Pool = None,
    intended_use: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What the model is for, for its card.")
    ] = None,
    comparison: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The comparison whose verdict a trained network takes."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Workers that share the feature pass.")
    ] = None,
    executor: Executor = None,
    time_limit: TimeLimit = None,
    dry_run: DryRun = False,
) -> None:
    """Train one model, on all domains unless one is held out."""
    arguments = run_flags.arguments(data_flags.file) | those_set(
        method=method, holdout=holdout, seed=seed
    )
    arguments |= those_set(**vars(point_flags), max_error=max_error, intended_use=intended_use)
    arguments |= those_set(pool=pool, comparison=comparison, workers=workers, executor=executor)
    arguments["time_limit"] = deadline_of(time_limit)  # its clock runs while torch is imported
    arguments["on_plan"] = print_and_stop if dry_run else None

    import unseen
    from unseen.model.card import summary, taught
    from unseen.model.folder import stored_about, stored_rule

    run = unseen.train(data, out=out, **arguments, **data_flags.arguments())
    outcome, about = run.outcome, stored_about(out)
    chosen = f" ({outcome.choice.chosen})" if outcome.choice else ""
    print(f"Trained {run.record.method}{chosen} on {taught(about)}.\n")
    print(summary(about, stored_rule(out).calibration))
    step = "evaluate {} LABELLED_IMAGES" if about.verdict.is_weak else "predict {} IMAGES"
    print(f"\nNext: unseen {step.format(shlex.quote(str(out)))}")
