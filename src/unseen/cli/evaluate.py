import json
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import By, Data, DataFlags, Device, Json, Metric, ModelFolder, PointFlags
from unseen.support.progress import log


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
    from unseen import load_data, load_model
    from unseen.inference import evaluation
    from unseen.report.evaluation import evaluation_page, evaluation_text
    from unseen.report.files import require_our_page
    from unseen.support.files import write_text
    from unseen.training.device import pick_device

    if page is not None:
        require_our_page(page)
    loaded = load_model(model).to(pick_device(device))
    labelled = load_data(data, **data_flags.arguments())
    scores = evaluation.evaluate(
        loaded, labelled, domains=domain or (), metric=metric, by=by or (), **vars(point_flags)
    )
    print(json.dumps(scores, indent=2) if as_json else evaluation_text(scores))
    if page is not None:
        write_text(page, evaluation_page(scores, f"{model.resolve().name} on {labelled.name}"))
        log.info("Wrote %s.", page)
