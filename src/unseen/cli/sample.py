from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import DataFlags, Images, ModelFolder


def sample(
    model: ModelFolder,
    paths: Images,
    data_flags: DataFlags,
    count: Annotated[int, typer.Option(metavar="N", help="How many images to draw.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets labels.csv and index.html.")],
    add_to: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Keep these earlier labels, and draw N more images."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed gives another draw.")] = 0,
) -> None:
    """Draw images at random, and write a page on which to label them."""
    import unseen

    reading = data_flags.arguments()
    print(unseen.sample(model, paths, count=count, out=out, add_to=add_to, seed=seed, **reading))
