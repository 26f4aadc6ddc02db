"""From a reader's listing to what the user asked for: columns, filters and names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from unseen.data.dataset import Problem
from unseen.data.images.dicom import tag_text
from unseen.data.names import (
    SPREADSHEET_ERRORS,
    cell_text,
    header_key,
    name_key,
    preferred_spellings,
    tidy,
)
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.table import FOLDER, Columns
from unseen.support.errors import UserError, listing, unknown_name

ANY_OTHER = "*"
Filters = dict[str, list[str]]
NewNames = dict[str, str | None]


def filters_from(given: Any, flag: str) -> Filters:
    """From `{column: values}`, or from texts such as `site=oslo,bergen`."""
    if isinstance(given, Mapping):
        listed = {c: v if isinstance(v, list | tuple | set) else [v] for c, v in given.items()}
        return {str(column): sorted(map(cell_text, values)) for column, values in listed.items()}
    filters: Filters = {}
    for text in [given] if isinstance(given, str) else given or ():
        column, equals, values = str(text).partition("=")
        if not equals or column.endswith(("!", "<", ">")) or values.startswith("="):
            raise UserError(f"{flag} takes COLUMN=A,B, such as site=oslo,bergen, not {text!r}.")
        filters.setdefault(column.strip(), []).append(values.strip())
    return filters


@dataclass(frozen=True)
class Renames:
    """New names by old ones. None drops the images, and `*` stands for every other name."""

    classes: NewNames = field(default_factory=dict)
    domains: NewNames = field(default_factory=dict)

    @classmethod
    def of(cls, rename: Mapping[str, Any], found: Listing) -> Self:
        """A plain entry is a class's, unless only a domain has that name."""
        renames = cls()
        classes, domains = (set(map(name_key, set(v))) for v in (found.labels, found.domains))
        for old, new in rename.items():
            if not isinstance(new, Mapping):
                is_domain = name_key(old) in domains - classes
                (renames.domains if is_domain else renames.classes)[old] = new
            elif old in ("classes", "domains"):
                getattr(renames, old).update(new)
            else:
                raise unknown_name("part of `rename`,", old, ("classes", "domains"))
        return renames


def shaped(found: Listing, keep: Filters, drop: Filters, renames: Renames) -> Listing:
    found = _filtered(_without_spreadsheet_errors(found), keep, drop, renames)
    for kind, new_names in (("labels", renames.classes), ("domains", renames.domains)):
        names = _renamed(getattr(found, kind), new_names)
        found = replace(found, **{kind: [name or "" for name in names]})  # type: ignore[arg-type]
        dropped = [row for row, name in enumerate(names) if name is None]
        found = found.without(dropped, "filtered", "as `rename` drops them")
    if not found.paths:
        raise UserError("No image is left after --keep, --drop and `rename`. Loosen them.")
    return _with_one_spelling(found)


def with_named_columns(found: Listing, columns: Columns) -> Listing:
    """Fill the roles that the reader left open."""
    for role in ("label", "domain"):
        if (name := getattr(columns, role)) is not None and role not in found.roles.values():
            setattr(found, f"{role}s", column_values(found, name))
    if columns.group is not None:
        found.groups = column_values(found, columns.group)
    found.factors |= {name: column_values(found, name) for name in columns.factors}
    return found


def column_values(found: Listing, name: str) -> list[str]:
    """A column of the table, the class, the domain, the image's folder, or a DICOM tag."""
    known = {"class": found.labels, "label": found.labels, "domain": found.domains}
    known |= found.factors | ({"group": found.groups} if found.groups else {}) | found.columns
    for title in sorted(known, key=lambda title: (title != name, title not in found.columns)):
        if header_key(title) == header_key(name):
            return known[title]
    if found.images is None and name == FOLDER:
        return [os.path.basename(os.path.dirname(path)) for path in found.paths]  # noqa: PTH119, PTH120
    if found.images is None and (keyword := _dicom_keyword(name)):
        tags = [tag_text(path, keyword) for path in found.paths]
        if any(tags):
            return [tag or "" for tag in tags]
    raise UserError(
        f"This data has no column {name!r}. {unknown_name('column', name, [*known, FOLDER])}"
    )


def _dicom_keyword(name: str) -> str | None:
    with suppress(ImportError):
        from pydicom.datadict import keyword_dict

        wanted = "patientid" if header_key(name) == "patient" else header_key(name)
        return next((keyword for keyword in keyword_dict if keyword.lower() == wanted), None)
    return None


def _without_spreadsheet_errors(found: Listing) -> Listing:
    faults, problems = dict(found.faults), list(found.problems)
    for kind, values in (("domain", found.domains), ("label", found.labels)):
        for row in (row for row, value in enumerate(values) if value in SPREADSHEET_ERRORS):
            faults[row] = "spreadsheet_error", f"the {kind} is {values[row]}, from a failed formula"

    def emptied(name: str, values: list[str]) -> list[str]:
        if errors := [value for value in values if value in SPREADSHEET_ERRORS]:
            message = f"{len(errors)} cells of the {name} hold {errors[0]}, and count as empty."
            problems.append(Problem("spreadsheet_error", name, message))
        return ["" if value in SPREADSHEET_ERRORS else value for value in values]

    groups = found.groups and emptied("group", found.groups)
    factors = {name: emptied(name, values) for name, values in found.factors.items()}
    return replace(found, groups=groups, factors=factors, faults=faults, problems=problems)


def _filtered(found: Listing, keep: Filters, drop: Filters, renames: Renames) -> Listing:
    """A class or a domain answers to its old name and to its new one."""
    for kind, names, new in (
        ("class", found.labels, renames.classes),
        ("domain", found.domains, renames.domains),
    ):
        for old in _absent(new.keys() - {ANY_OTHER}, names):
            message = f"The rename map names the {kind} {old!r}, which this data does not have."
            found.problems.append(Problem("unused_rename", old, message))
    verdicts = []
    for flag, filters in (("--keep", keep), ("--drop", drop)):
        for column, given in filters.items():
            values = column_values(found, column)
            new = renames.classes if values == found.labels else {}
            new = renames.domains if values == found.domains else new
            pairs = list(zip(values, (name or "" for name in _renamed(values, new)), strict=True))
            known = sorted({name for pair in set(pairs) for name in pair})
            whole = set(given) - set(_absent(given, known))  # A value may hold commas itself.
            wanted = [
                v.strip() for text in given for v in ([text] if text in whole else text.split(","))
            ]
            for value in _absent(wanted, known):
                mistake = f"{flag}: {unknown_name(column, value, known)}"
                if flag == "--keep":
                    raise UserError(mistake)
                found.problems.append(Problem("unused_filter", value, mistake))
            keys = set(map(name_key, wanted))
            listed = {pair for pair in set(pairs) if not keys.isdisjoint(map(name_key, pair))}
            goes = [(pair in listed) == (flag == "--drop") for pair in pairs]
            verdicts.append((f"by {flag} {column}={','.join(wanted)}", goes))
    rows = list(range(len(found.paths)))
    for why, goes in verdicts:
        found = found.without([at for at, row in enumerate(rows) if goes[row]], "filtered", why)
        rows = [row for row in rows if not goes[row]]
    return found


def _absent(wanted: Iterable[str], values: Iterable[str]) -> list[str]:
    keys = set(map(name_key, set(values)))
    return sorted(name for name in wanted if name_key(name) not in keys)


def _renamed(values: Sequence[str], new_names: NewNames) -> list[str | None]:
    by_key = {name_key(old): new for old, new in new_names.items()}
    targets = {name_key(new) for old, new in new_names.items() if new and old != ANY_OTHER}

    def new_name(value: str) -> str | None:
        key = name_key(value)
        is_other = value and key not in targets and value not in SPREADSHEET_ERRORS
        return by_key.get(key, by_key.get(ANY_OTHER, value) if is_other else value)

    names = {value: new_name(value) for value in set(values)}
    return [names[value] for value in values]


def _with_one_spelling(found: Listing) -> Listing:
    problems = list(found.problems)

    def unified(kind: str, values: list[str], distinct: frozenset[str] = frozenset()) -> list[str]:
        preferred = preferred_spellings(values, found.domains, distinct)
        spellings = defaultdict(list)
        for spelling, name in sorted(preferred.items()):
            spellings[name].append(spelling)
        for name, alike in spellings.items():
            if name and len(alike) > 1:
                message = f"{listing(map(repr, alike))} are read as one {kind}, {name!r}."
                problems.append(Problem("merged_names", name, message))
        return [preferred[value] for value in values]

    return replace(
        found,
        labels=unified("class", found.labels, found.distinct_labels),
        domains=unified("domain", found.domains),
        groups=None if found.groups is None else unified("group", found.groups),
        factors={name: unified(name, values) for name, values in found.factors.items()},
        problems=problems,
    )


def descriptions_of(
    describe: Mapping[str, str], classes: Sequence[str], listed: Iterable[str], renames: Renames
) -> dict[str, str]:
    """A phrase may be under a class's old name or its new one, or for a class that was dropped."""
    by_key = {name_key(name): name for name in classes}
    if unknown := _absent(describe, [*classes, *listed, *filter(None, renames.classes.values())]):
        raise unknown_name("class under `describe`,", unknown[0], classes)
    phrases = defaultdict(list)
    for old, new in zip(describe, _renamed(list(describe), renames.classes), strict=True):
        name = (
            old if old in classes else by_key.get(name_key(old)) or by_key.get(name_key(new or ""))
        )
        if name is not None and describe[old].strip():
            phrases[name].append(tidy(describe[old]))
    return {name: " or ".join(phrases[name]) for name in sorted(phrases)}
