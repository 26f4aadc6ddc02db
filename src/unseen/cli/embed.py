from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Device, Images, ModelFolder, TableFlags
from unseen.support.errors import UserError
from unseen.support.tables import counted


def embed(
    model: ModelFolder,
    paths: Images,
    out: Annotated[Path, typer.Option(metavar="FILE.npz", help="Gets paths and features.")],
    table_flags: TableFlags,
    device: Device = "auto",
) -> None:
    """Write the features that a model sees in each image."""
    import unseen

    found = unseen.embed(model, paths, out=out, skip_bad=True, device=device, **vars(table_flags))
    images, width = found.features.shape
    print(f"Wrote {counted(width, 'feature')} for each of {counted(images, 'image')} to {out}.")
    if found.unreadable:
        raise UserError(f"{counted(len(found.unreadable), 'file')} could not be read, as above.")
