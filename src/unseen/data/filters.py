"""Choosing rows by the values in a column, for --keep, --drop and --test-split."""

from unseen.data.columns import column_values
from unseen.data.dataset import Problem
from unseen.data.names import NewNames, absent_names, name_key, renamed
from unseen.data.options import Filters
from unseen.data.readers.listing import Listing
from unseen.data.renames import Renames
from unseen.support.errors import UserError, unknown_name


def filtered(found: Listing, keep: Filters, drop: Filters, renames: Renames) -> Listing:
    verdicts = []
    for flag, filters in (("--keep", keep), ("--drop", drop)):
        for column, values in filters.items():
            matches = matching_rows(found, flag, column, values, renames)
            goes = [match == (flag == "--drop") for match in matches]
            verdicts.append((f"by {flag} {column}={','.join(values)}", goes))
    rows = list(range(len(found.paths)))
    for why, goes in verdicts:
        found = found.without([at for at, row in enumerate(rows) if goes[row]], "filtered", why)
        rows = [row for row in rows if not goes[row]]
    return found


def matching_rows(
    found: Listing, flag: str, column: str, values: list[str], renames: Renames
) -> list[bool]:
    """A class or a domain matches by its old name and by its new one; several labels, by any."""
    texts = column_values(found, column)
    cells: list[tuple[str, ...]] = [(text,) for text in texts]
    new_names: NewNames = renames.domains if texts == found.domains else {}
    if texts == found.labels:
        new_names = renames.classes
        for row, labels in enumerate(found.label_sets or ()):
            cells[row] += labels.present if labels else ()
    old = sorted({name for cell in set(cells) for name in cell})
    new = {name: other or "" for name, other in zip(old, renamed(old, new_names), strict=True)}
    known = sorted({*old, *filter(None, new.values())})

    whole = set(values) - set(absent_names(values, known))  # A value may hold commas itself.
    wanted = [v.strip() for text in values for v in ([text] if text in whole else text.split(","))]
    for value in absent_names(wanted, known):
        mistake = f"{flag}: {unknown_name(column, value, known)}"
        if flag != "--drop":
            raise UserError(mistake)
        found.problems.append(Problem("unused_filter", value, mistake))
    keys = set(map(name_key, wanted))
    listed = {name for name in old if {name_key(name), name_key(new[name] or name)} & keys}
    return [not listed.isdisjoint(cell) for cell in cells]
