"""A table of any format, and which of its columns hold what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unseen.data.dataset import Problem
from unseen.data.names import header_key
from unseen.data.readers.listing import LabelSet
from unseen.support.errors import UserError

FOLDER = "folder"
"""Stands for a column: the name of the folder that holds each image."""

_USUAL_NAMES = {
    "path": "path filepath filename file fname image img imagepath imgpath imagefile imagename "
    "imagefilename imagefilepath relativepath relpath fullpath",
    "label": "label class y category classname labelname classlabel categoryname",
    "domain": "domain site hospital center centre location camera domainname sitename",
}
_SECOND_CHOICES = {
    "path": "imageid imgid imageindex idcode isicid",
    "label": "target diagnosis dx species classid labelid categoryid finding findinglabel",
    "domain": "environment env institution clinic domainid siteid hospitalid centerid "
    "locationid cameraid",
}
_BY_TARGET = {
    "labels": "tag",
    "grade": "grade level severity stage",
    "number": "value number count score",
}
"""Third choices for the label."""
_VAGUE_NAMES = {"y", "category", "location", "camera"}
_STRONG_RIVALS = {"diagnosis", "dx", "institution", "clinic", "hospitalid"}
ROLES = tuple(_USUAL_NAMES)


class NoLabels(UserError):
    """A file that is sound, but does not give images and their labels."""


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    column: Callable[[int], Sequence[Any]]
    """A column's values, by its position in `header`."""
    lines: Sequence[int]
    """The number by which the user knows each row."""
    overlong: frozenset[int] = frozenset()
    """Positions of the rows that have more cells than the header."""
    pictures: frozenset[int] = frozenset()
    """Columns that hold images. Asking for one writes them to files, and gives the paths."""
    problems: list[Problem] = field(default_factory=list)
    label_sets: list[LabelSet | None] | None = None
    """For a format that says which labels were looked for."""


@dataclass(frozen=True)
class Columns:
    """What the user has said of the table: which headers hold what, and its encoding."""

    path: str | None = None
    label: str | None = None
    domain: str | None = None
    group: str | None = None
    factors: tuple[str, ...] = ()
    encoding: str | None = None
    template: str | None = None
    label_list: tuple[str, ...] = ()
    """The columns that `label` joins with commas, if they were given one by one."""
    target: str | None = None
    needs_labels: bool = True

    @property
    def named(self) -> list[str]:
        names = (self.path, self.label, self.domain, self.group, *self.factors)
        return [name for name in names if name is not None]

    @property
    def labels(self) -> list[str]:
        """`label`, as a list of columns."""
        return list(self.label_list or filter(None, map(str.strip, (self.label or "").split(","))))

    def recognised(self, header: Sequence[str]) -> int:
        """How many of the wanted columns a row would supply, if it were the header."""
        keys = set(map(header_key, header))
        roles = (role for role in ROLES if not getattr(self, role))
        usual = sum(bool(candidates(role, header, self.target)) for role in roles)
        return usual + sum(header_key(name) in keys for name in {*self.named, *self.labels})


def candidates(role: str, header: Sequence[str], target: str | None = None) -> list[int]:
    """The columns whose names are usual for a role."""
    # The commas in `Spacing[x,y]` leave a column `y]`, which is half a name.
    keys = ["" if _is_cut(title) else header_key(title) for title in header]
    last = _BY_TARGET.get(target or "", "") if role == "label" else ""
    for names in (_USUAL_NAMES[role], _SECOND_CHOICES[role], last):
        spellings = {name + plural for name in names.split() for plural in ("", "s", "es")}
        if found := [at for at, key in enumerate(keys) if key in spellings]:
            return found
    return []


def _is_cut(title: str) -> bool:
    return sum(map(title.count, "([{")) != sum(map(title.count, ")]}"))


def rivals(role: str, header: Sequence[str], chosen: int) -> list[int]:
    """Second choices that the chosen column does not outrank, as `diagnosis` beside `y`."""
    key, names = header_key(header[chosen]), set(_SECOND_CHOICES[role].split())
    if key.startswith(role) or key in names:
        return []
    names &= names if key in _VAGUE_NAMES else _STRONG_RIVALS
    return [at for at, title in enumerate(header) if header_key(title) in names]
