import json
from dataclasses import asdict
from typing import Annotated

import typer

from unseen.cli.flags import Device, Json
from unseen.cli.report import Folders, Form, Format


def ensemble(
    folders: Folders,
    data: Annotated[str | None, typer.Option(help="Where the data is now, if it moved.")] = None,
    device: Device = "auto",
    form: Format = Form.TEXT,
    as_json: Json = False,
) -> None:
    """Score the mean logits of runs on their held-out domain. Of sma runs, this is EoA."""
    from unseen.study.ensemble import ensemble_grids, score_ensembles
    from unseen.support.tables import render

    scores = score_ensembles(folders, data, device)
    if as_json:
        print(json.dumps([asdict(score) for score in scores], indent=2))
    else:
        print(render(ensemble_grids(scores), form))
