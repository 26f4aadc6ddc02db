from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Metric, Positive
from unseen.support.progress import log


class Form(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    CSV = "csv"
    LATEX = "latex"


Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Folders that hold runs.")]
Format = Annotated[Form, typer.Option("--format", help="How to print the tables.")]
Selection = Annotated[
    list[str] | None,
    typer.Option(metavar="RULE", help="training-domain, leave-one-out or oracle. Repeatable."),
]


def report(
    folders: Folders,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.  [default: DIR, if one of unseen's]"),
    ] = None,
    form: Format = Form.TEXT,
    one_table: Annotated[
        bool, typer.Option("--one-table", help="Print only the table of the methods' scores.")
    ] = False,
    selection: Selection = None,
    metric: Metric = None,
    positive: Positive = None,
) -> None:
    """Make the tables and the report again, from stored runs or a DomainBed sweep."""
    from unseen.api.reporting import read_findings
    from unseen.runs.stored import CONFIG, find_runs

    findings = read_findings(folders, selection or (), metric=metric, positive=positive)
    print(findings.render(form, one_table))
    if out is None and len(folders) == 1 and not selection and find_runs(folders):
        out = folders[0]
        if (out / CONFIG).exists():  # A report names files, and a model may be handed to others.
            out = out.resolve().with_name(f"{out.resolve().name}.report")
    if out is not None:
        log.info("Wrote %s.", findings.write(out))
