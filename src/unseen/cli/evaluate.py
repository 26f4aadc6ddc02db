import json
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import By, Data, DataFlags, Device, Json, Metric, ModelFolder, PointFlags


def evaluate(
    model: ModelFolder,
    data: Data,
    data_flags: DataFlags,
    point_flags: PointFlags,
    domain: Annotated[
        list[str] | None, typer.Option(help="Score only this domain. Repeatable.")
    ] = None,
    metric: Metric = None,
    by: By = None,
    page: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page, with the curves.")
    ] = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Score a model on labelled images: overall, for each domain and for the worst."""
    import unseen

    arguments = vars(point_flags) | data_flags.arguments()
    scores = unseen.evaluate(
        model, data, domain=domain, metric=metric, by=by, page=page, device=device, **arguments
    )
    print(json.dumps(scores, indent=2) if as_json else scores)
