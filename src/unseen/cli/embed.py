from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import DataFlags, Device, Executor, Images, ModelFolder
from unseen.support.errors import UserError
from unseen.support.tables import counted


def embed(
    model: ModelFolder,
    paths: Images,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Gets paths and features.")],
    data_flags: DataFlags,
    device: Device = "auto",
    workers: Annotated[int | None, typer.Option(help="Workers that share the images.")] = None,
    executor: Executor = None,
) -> None:
    """Write the features that a model sees in each image."""
    import unseen

    reading = data_flags.arguments() | {"skip_bad": True}
    found = unseen.embed(
        model,
        paths,
        out=out,
        device=device,
        workers=workers,
        executor=executor or "local",
        **reading,
    )
    images, width = found.features.shape
    print(f"Wrote {counted(width, 'feature')} for each of {counted(images, 'image')} to {out}.")
    if found.unreadable and not data_flags.skip_bad:
        raise UserError(f"{counted(len(found.unreadable), 'file')} could not be read, as above.")
