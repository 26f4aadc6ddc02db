import json
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Json
from unseen.support.progress import log


def inspect(
    data: Data,
    data_flags: DataFlags,
    as_json: Json = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Write a contact sheet.")
    ] = None,
) -> None:
    """Count the images, and find the problems that would spoil a result."""
    from unseen.data import inspection
    from unseen.data.images.contact_sheet import write_contact_sheet
    from unseen.support.outputs import require_replaceable

    if sheet:
        require_replaceable(sheet)
    found = inspection.inspect(data, **data_flags.arguments())
    print(json.dumps(found.as_dict(), indent=2) if as_json else found)
    if sheet:
        write_contact_sheet(found.data, sheet)
        log.info("Wrote the contact sheet %s.", sheet)
