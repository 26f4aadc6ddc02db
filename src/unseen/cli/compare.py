from typing import Annotated

import typer

from unseen.cli.flags import (
    By,
    Data,
    DataFlags,
    DryRun,
    Executor,
    Holdout,
    MaxError,
    Metric,
    Out,
    PointFlags,
    Pool,
    RunFlags,
    TimeLimit,
    Workers,
    print_and_stop,
    those_set,
)
from unseen.support.deadline import deadline_of
from unseen.support.errors import UnseenError
from unseen.support.progress import log


def compare(
    data: Data,
    out: Out,
    run_flags: RunFlags,
    data_flags: DataFlags,
    point_flags: PointFlags,
    methods: Annotated[
        str | None, typer.Option(help="Such as erm,poem+swad.  [default: erm, poem, DIR, auto]")
    ] = None,
    holdout: Holdout = None,
    seeds: Annotated[
        int | None, typer.Option(max=1_000, help="Runs per fold.  [default: 3]")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Hold domains out in this many groups.")] = None,
    metric: Metric = None,
    max_error: MaxError = None,
    pool: Pool = None,
    by: By = None,
    adapt: Annotated[
        list[int] | None,
        typer.Option(metavar="N", help="Rehearse adapt with N labels, 0 for none. Repeatable."),
    ] = None,
    workers: Workers = None,
    executor: Executor = None,
    time_limit: TimeLimit = None,
    dry_run: DryRun = False,
) -> None:
    """Measure how well each method carries to a domain that it has not seen."""
    arguments = run_flags.arguments(data_flags.file) | those_set(
        methods=methods,
        holdout=holdout,
        seeds=seeds,
        folds=folds,
        metric=metric,
        max_error=max_error,
        pool=pool,
        by=by,
        adapt=adapt,
        **vars(point_flags),
        workers=workers,
        executor=executor,
    )
    arguments["time_limit"] = deadline_of(time_limit)  # its clock runs while torch is imported
    arguments["on_plan"] = print_and_stop if dry_run else None

    import unseen

    comparison = unseen.compare(data, out=out, **arguments, **data_flags.arguments())
    log.info("Wrote %s, with results.csv and heldout.csv beside it.", out / "report.html")
    print(comparison)
    if comparison.failures:
        raise UnseenError(
            f"{len(comparison.failures)} of the runs failed, as listed above. "
            "The same command again does only what is missing."
        )
