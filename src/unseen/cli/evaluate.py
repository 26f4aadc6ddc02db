import json
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import (
    By,
    Data,
    DataFlags,
    Device,
    Json,
    MaxError,
    Metric,
    ModelFolder,
    PointFlags,
    Pool,
)

_NOT_ACCEPTED = 3


def evaluate(
    model: ModelFolder,
    data: Data,
    data_flags: DataFlags,
    point_flags: PointFlags,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=X",
            help="An acceptance test, such as accuracy=0.9. Also balanced_accuracy, sensitivity, "
            "specificity, recall:CLASS and error_among_answers, or a target's own, as in mae=2.5. "
            "Repeatable. The exit status is 3 unless all pass.",
        ),
    ] = None,
    domain: Annotated[
        list[str] | None, typer.Option(help="Score only this domain. Repeatable.")
    ] = None,
    metric: Metric = None,
    max_error: MaxError = None,
    pool: Pool = None,
    by: By = None,
    page: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page, with the curves.")
    ] = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Score a model on labelled images, and test it against your requirements."""
    import unseen

    scores = unseen.evaluate(
        model,
        data,
        require=require,
        domain=domain,
        metric=metric,
        max_error=max_error,
        pool=pool,
        by=by,
        page=page,
        device=device,
        **vars(point_flags) | data_flags.arguments(),
    )
    print(json.dumps(scores, indent=2) if as_json else scores, flush=True)
    if require and scores["decision"] != "pass":
        raise typer.Exit(_NOT_ACCEPTED)
