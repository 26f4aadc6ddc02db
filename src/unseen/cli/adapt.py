from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Device, Json, ModelFolder, PointFlags
from unseen.support.errors import UserError
from unseen.support.progress import log

_FOR_UNLABELLED = ("path_column", "image_root", "encoding")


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
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Make a model for one new site, from a few of its images, labelled or not."""
    import unseen
    from unseen.data.unlabelled import list_images

    arguments = data_flags.arguments()
    if unlabelled and (arguments["keep"] or arguments["drop"]):
        raise UserError("--keep and --drop are for labelled data. Give only the site's files.")
    paths = [*(data if unlabelled else ()), *(also or ())]
    for_tables = {name: arguments[name] for name in _FOR_UNLABELLED}
    try:
        labelled = None if unlabelled else unseen.load_data(data, **arguments)
    except UserError as error:
        raise UserError(f"{error}\nImages with no label go with --unlabelled or --also.") from error
    adaptation = unseen.adapt(
        model,
        labelled,
        unlabelled=list_images(paths, **for_tables) if paths else None,
        out=out,
        domain=domain or None,
        skip_bad=data_flags.skip_bad,
        device=device,
        **vars(point_flags),
    )
    print(adaptation.record.model_dump_json(indent=2) if as_json else adaptation)
    log.info("The new model is in %s.", out)
