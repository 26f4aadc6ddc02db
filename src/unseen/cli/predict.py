from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import DataFlags, Device, Images, MaxError, ModelFolder, Pool
from unseen.support.errors import UserError
from unseen.support.progress import log
from unseen.support.tables import counted


def predict(
    model: ModelFolder,
    paths: Images,
    data_flags: DataFlags,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="[default: standard output]")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add every class's probability.")
    ] = False,
    max_error: MaxError = None,
    pool: Pool = None,
    device: Device = "auto",
) -> None:
    """Label images, and say which of the labels need a person."""
    from unseen.data.unlabelled import images_in
    from unseen.model.folder import open_model
    from unseen.model.predictions import write_predictions
    from unseen.support.outputs import require_replaceable
    from unseen.targets.units import require_per

    if out is not None:
        require_replaceable(out)
    loaded = open_model(model, device).with_max_error(max_error).with_pool(pool)
    loaded.about.log_verdict()
    images = images_in(paths, **(reading := data_flags.arguments()))
    require_per(pool, images.per)
    per, noun = reading.get("per"), "answer" if images.per else "image"
    tally = write_predictions(loaded, images, out, probabilities=probabilities, per=per)
    if out is not None:
        log.info("Wrote %s to %s.", counted(tally.files - len(tally.unreadable), "prediction"), out)
    if tally.referred:
        unlike = f", {tally.unfamiliar:,} of them unlike the training images" * bool(
            tally.unfamiliar
        )
        log.info(
            "Referred to a person: %d of %s%s.",
            tally.referred,
            counted(tally.files, noun),
            unlike,
        )
    if tally.unreadable and not data_flags.skip_bad:
        raise UserError(
            f"{len(tally.unreadable)} of {tally.files} {'units' if per else 'files'} have no "
            "prediction; the error column of their rows says why. "
            f"{tally.unreadable[min(tally.unreadable)]}"
        )
