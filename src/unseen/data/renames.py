"""The names of classes and domains: the user's `rename` and `describe`, and one spelling each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from unseen.data.dataset import Problem
from unseen.data.names import (
    ANY_OTHER,
    absent_names,
    means_unlabelled,
    name_key,
    preferred_spellings,
    renamed,
    tidy,
)
from unseen.data.readers.listing import Listing
from unseen.support.errors import listing, unknown_name


@dataclass(frozen=True)
class Renames:
    """New names by old ones. None drops the images, and `*` stands for every other name."""

    classes: dict[str, str | None] = field(default_factory=dict)
    domains: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, rename: Mapping[str, Any], found: Listing) -> Self:
        """A plain entry is a class's, unless only a domain has that name."""
        renames = cls()
        only_domains = set(map(name_key, absent_names(set(found.domains), found.label_names())))
        for old, new in rename.items():
            if not isinstance(new, Mapping):
                (renames.domains if name_key(old) in only_domains else renames.classes)[old] = new
            elif old in ("classes", "domains"):
                getattr(renames, old).update(new)
            else:
                raise unknown_name("part of `rename`,", old, ("classes", "domains"))
        return renames

    def unused(self, found: Listing) -> list[Problem]:
        kinds = {"class": (self.classes, found.label_names())}
        kinds["domain"] = self.domains, set(found.domains)
        message = "The rename map names the {} {!r}, which this data does not have."
        return [
            Problem("unused_rename", old, message.format(kind, old))
            for kind, (new_names, names) in kinds.items()
            for old in absent_names(new_names.keys() - {ANY_OTHER}, names)
        ]


def without_unlabelled(found: Listing, renames: Renames) -> Listing:
    """`Unlabeled` and the like are no class, unless `rename` mentions them."""
    names = set(absent_names(filter(means_unlabelled, set(found.labels)), renames.classes))
    rows = [row for row, label in enumerate(found.labels) if label in names]
    why = f"as marked {listing(map(repr, sorted(names)))}, which is no class"
    return found.without(rows, "unlabelled", why, "To make it one, name it under `rename`.")


def with_new_names(found: Listing, role: str, new_names: Mapping[str, str | None]) -> Listing:
    """Rename the listing's "labels" or its "domains"."""
    names = renamed(getattr(found, role), new_names)
    found = replace(found, **{role: [name or "" for name in names]})  # type: ignore[arg-type]
    dropped = [row for row, name in enumerate(names) if name is None]
    return found.without(dropped, "filtered", "as `rename` drops them")


def one_spelling(
    found: Listing,
    kind: str,
    values: list[str],
    distinct: Collection[str] = (),
    domains: Sequence[str] | None = None,
) -> list[str]:
    """The values in the spellings that most domains use. `found.problems` gets each merge."""
    preferred = preferred_spellings(values, found.domains if domains is None else domains, distinct)
    spellings = defaultdict(list)
    for spelling, name in sorted(preferred.items()):
        spellings[name].append(spelling)
    for name, alike in spellings.items():
        if name and len(alike) > 1:
            message = f"{listing(map(repr, alike))} are read as one {kind}, {name!r}."
            found.problems.append(Problem("merged_names", name, message))
    return [preferred[value] for value in values]


def descriptions_of(
    describe: Mapping[str, str], classes: Sequence[str], listed: Iterable[str], renames: Renames
) -> dict[str, str]:
    """A phrase may be under a class's old name or its new one, or for a class that was dropped."""
    by_key = {name_key(name): name for name in classes}
    new_names = filter(None, renames.classes.values())
    if unknown := absent_names(describe, [*classes, *listed, *new_names]):
        raise unknown_name("class under `describe`,", unknown[0], classes)
    phrases = defaultdict(list)
    for old, new in zip(describe, renamed(list(describe), renames.classes), strict=True):
        spelled = by_key.get(name_key(old)) or by_key.get(name_key(new or ""))
        name = old if old in classes else spelled
        if name is not None and describe[old].strip():
            phrases[name].append(tidy(describe[old]))
    return {name: " or ".join(phrases[name]) for name in sorted(phrases)}
