from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Device, Images, ModelFolder, TableFlags
from unseen.support.errors import UserError
from unseen.support.tables import counted


def explain(
    model: ModelFolder,
    paths: Images,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a PNG for each image.")],
    table_flags: TableFlags,
    label: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The class to explain.  [default: the answer]"),
    ] = None,
    device: Device = "auto",
) -> None:
    """Draw over each image where the model found its answer."""
    import unseen

    found = unseen.explain(
        model, paths, out=out, label=label, skip_bad=True, device=device, **vars(table_flags)
    )
    print(f"Wrote {counted(len(found), 'heatmap')} to {out}, listed in explanations.csv.")
    if found.unreadable:
        raise UserError(f"{counted(len(found.unreadable), 'file')} could not be read, as above.")
