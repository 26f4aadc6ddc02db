from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Device, Images, ModelFolder, TableFlags
from unseen.support.errors import UserError
from unseen.support.progress import log


def predict(
    model: ModelFolder,
    paths: Images,
    table_flags: TableFlags,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="[default: standard output]")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add every class's probability.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Label images, with a calibrated confidence and a flag for unfamiliar ones."""
    from unseen import load_model
    from unseen.data.unlabelled import list_images
    from unseen.deep.training.device import pick_device
    from unseen.model.predictions import write_predictions

    loaded = load_model(model).to(pick_device(device))
    images = list_images(paths, **vars(table_flags))
    tally = write_predictions(loaded, images, out, probabilities=probabilities)
    if out is not None:
        log.info("Wrote %d predictions to %s.", tally.files - tally.unreadable, out)
    if tally.unfamiliar:
        log.info("%d of %d images look unlike the training domains.", tally.unfamiliar, tally.files)
    if tally.unreadable:
        raise UserError(
            f"{tally.unreadable} of {tally.files} files have no prediction; the error column of "
            f"their rows says why. {tally.first_error}"
        )
