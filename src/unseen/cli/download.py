from pathlib import Path
from typing import Annotated

import typer


def download(
    name: Annotated[
        str,
        typer.Argument(
            help="pacs, vlcs, office-home, terra-incognita, domainnet or rotated-mnist-domainbed."
        ),
    ],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="An address that serves the same files.")
    ] = None,
    archive: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A file, or a folder of them, fetched by hand."),
    ] = None,
) -> None:
    """Fetch a benchmark into the cache, verify it, and print its folder."""
    from unseen.data.benchmarks import catalogue as benchmarks
    from unseen.data.benchmarks.download import download as install

    if benchmarks.canonical_name(name) == benchmarks.EMBEDDED:
        print(f"{benchmarks.EMBEDDED} is installed with unseen, so there is nothing to download.")
    else:
        print(install(name, mirror, archive or ()))
