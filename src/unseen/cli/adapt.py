from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Device, Json, MaxError, ModelFolder, PointFlags
from unseen.support.progress import log


def adapt(
    model: ModelFolder,
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the new model.")],
    data_flags: DataFlags,
    point_flags: PointFlags,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="DATA is image files or folders, with no labels.")
    ] = False,
    also: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Unlabelled images, beside DATA. Repeatable."),
    ] = None,
    domain: Annotated[
        list[str] | None, typer.Option(help="Use only this domain of DATA. Repeatable.")
    ] = None,
    max_error: MaxError = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Make a model for one new site, from a few of its images, labelled or not."""
    import unseen

    others = [*(data if unlabelled else ()), *(also or ())]
    adaptation = unseen.adapt(
        model,
        None if unlabelled else data,
        unlabelled=others or None,
        out=out,
        domain=domain or None,
        max_error=max_error,
        device=device,
        **vars(point_flags),
        **data_flags.arguments(),
    )
    print(adaptation.record.model_dump_json(indent=2) if as_json else adaptation)
    log.info("The new model is in %s.", out)
