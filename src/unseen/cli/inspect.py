import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Json
from unseen.support.tables import aligned

Counts = dict[str, dict[str, int]]

_MOST_COLUMNS = 12


def inspect(
    data: Data,
    data_flags: DataFlags,
    as_json: Json = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Write a contact sheet.")
    ] = None,
) -> None:
    """Count the images, and find the problems that would spoil a result."""
    from unseen.data.checks import summarise
    from unseen.data.images.contact_sheet import write_contact_sheet
    from unseen.data.load import Request, examine, obstacle
    from unseen.support.progress import log

    request = Request(**data_flags.arguments())
    survey = examine(data, request)
    counts = _by_domain(survey.usable if request.skip_bad else survey.listed)
    total = sum(sum(classes.values()) for classes in counts.values())
    problems = survey.data.problems
    if as_json:
        findings = [asdict(problem) for problem in problems]
        print(json.dumps({"images": total, "domains": counts, "problems": findings}, indent=2))
    else:
        parts = [_table(counts, total), *summarise(problems)]
        if refusal := obstacle(survey, request.skip_bad):
            parts.append(f"Training would refuse this data. {refusal.splitlines()[-1]}")
        elif problems:
            parts.append("None of these stops training. --json lists every finding.")
        else:
            parts.append("No problems found.")
        print(_printable("\n\n".join(parts)))
    if sheet:
        write_contact_sheet(survey.data, sheet)
        log.info("Wrote the contact sheet %s.", sheet)


def _by_domain(cells: Counter[tuple[str, str]]) -> Counts:
    counts: Counts = {}
    for (domain, label), count in sorted(cells.items()):
        counts.setdefault(domain, {})[label] = count
    return counts


def _table(counts: Counts, total: int) -> str:
    classes = sorted({label for labels in counts.values() for label in labels})
    rows: list[list[object]] = [["", *counts, "total"]]
    for label in classes:
        cells = [labels.get(label, 0) for labels in counts.values()]
        rows.append([label, *cells, sum(cells)])
    rows.append(["total", *(sum(labels.values()) for labels in counts.values()), total])
    if len(counts) > max(len(classes), _MOST_COLUMNS):
        rows = [list(column) for column in zip(*rows, strict=True)]
    return f"Images: {total}. Domains: {len(counts)}. Classes: {len(classes)}.\n\n{aligned(rows)}"


def _printable(text: str) -> str:
    """File names can hold terminal escapes, and bytes that are not text."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
