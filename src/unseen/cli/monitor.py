import json
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import DataFlags, Device, Images, Json, MaxError, ModelFolder


def monitor(
    model: ModelFolder,
    paths: Images,
    data_flags: DataFlags,
    reference: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="An earlier batch. Repeatable.  [default: the model's sources]"
        ),
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Also write a page, with the most changed images."),
    ] = None,
    max_error: MaxError = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Check, without labels, whether a batch of images has changed."""
    import unseen

    found = unseen.monitor(
        model,
        paths,
        reference=reference or None,
        page=page,
        max_error=max_error,
        device=device,
        **data_flags.arguments(),
    )
    print(json.dumps(found, indent=2) if as_json else found)
