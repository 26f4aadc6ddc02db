from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import DataFlags, Device, Images, ModelFolder
from unseen.support.errors import UserError
from unseen.support.tables import counted


def explain(
    model: ModelFolder,
    paths: Images,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a PNG for each image.")],
    data_flags: DataFlags,
    label: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The class to explain.  [default: the answer]"),
    ] = None,
    device: Device = "auto",
) -> None:
    """Draw over each image where the model found its answer."""
    import unseen

    reading = data_flags.arguments() | {"skip_bad": True}
    found = unseen.explain(model, paths, out=out, label=label, device=device, **reading)
    print(f"Wrote {counted(len(found), 'heatmap')} to {out}, listed in explanations.csv.")
    if found.unreadable and not data_flags.skip_bad:
        raise UserError(f"{counted(len(found.unreadable), 'file')} could not be read, as above.")
