"""A table of any format, and which of its columns hold what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from unseen.data.dataset import Problem
from unseen.data.names import header_key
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
    "label": "target diagnosis dx species classid labelid categoryid",
    "domain": "environment env institution clinic domainid siteid hospitalid centerid "
    "locationid cameraid",
}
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

    @property
    def named(self) -> list[str]:
        names = (self.path, self.label, self.domain, self.group, *self.factors)
        return [name for name in names if name is not None]

    def recognised(self, header: Sequence[str]) -> int:
        """How many of the wanted columns a row would supply, if it were the header."""
        keys = set(map(header_key, header))
        usual = sum(bool(candidates(role, header)) for role in ROLES if not getattr(self, role))
        return usual + sum(header_key(name) in keys for name in self.named)


def candidates(role: str, header: Sequence[str]) -> list[int]:
    """The columns whose names are usual for a role."""
    for names in (_USUAL_NAMES[role].split(), _SECOND_CHOICES[role].split()):
        spellings = {name + plural for name in names for plural in ("", "s", "es")}
        if found := [at for at, name in enumerate(header) if header_key(name) in spellings]:
            return found
    return []


def rivals(role: str, header: Sequence[str], chosen: int) -> list[int]:
    """Second choices that the chosen column does not outrank, as `diagnosis` beside `y`."""
    key, names = header_key(header[chosen]), set(_SECOND_CHOICES[role].split())
    if key.startswith(role) or key in names:
        return []
    names &= names if key in _VAGUE_NAMES else _STRONG_RIVALS
    return [at for at, title in enumerate(header) if header_key(title) in names]
