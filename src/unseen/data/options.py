"""The arguments of `load_data`, checked and in one form."""

import os
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unseen.data.names import cell_text, name_key
from unseen.data.readers.tables.table import Columns
from unseen.support.errors import UserError, listing, unknown_name

Filters = dict[str, list[str]]
"""The values that are wanted, by column."""

NO_GROUPS = "none"
TARGETS = ("class", "labels", "grade", "number")
_CHOICES = {"target": TARGETS, "labels_from": ("folders", "tables"), "decimal_mark": (".", ",")}
_LEVELS = {"label": "class", "site": "domain"} | {n: n for n in ("class", "domain", "group")}


@dataclass
class DataOptions:
    """`load_data` describes the fields, all but the last."""

    labels: Any = None
    domains: Any = None
    groups: Any = None
    factors: Mapping[str, Any] | None = None
    path_column: str | None = None
    label_column: str | Sequence[str] | None = None
    domain_column: str | None = None
    group_column: str | None = None
    factor_columns: Sequence[str] = ()
    image_root: str | os.PathLike[str] | None = None
    rename: Mapping[str, Any] = field(default_factory=dict)
    skip_bad: bool = False
    estimate_domains: int | None = None
    encoding: str | None = None
    describe: Mapping[str, str] = field(default_factory=dict)
    keep: Any = None
    drop: Any = None
    path_template: str | None = None
    levels: str | None = None
    labels_from: str | None = None
    test_split: Any = None
    use_test: bool = False
    target: str | None = None
    grades: Sequence[Any] | None = None
    per: str | None = None
    decimal_mark: str | None = None
    needs_labels = True
    """False for images that are only to be labelled or counted."""

    def __post_init__(self) -> None:
        factors = self.factor_columns or ()
        self.factor_columns = [factors] if isinstance(factors, str) else list(factors)
        if not isinstance(self.label_column, str | None):
            self.label_column = [str(name) for name in self.label_column]
        self.rename = _as_text(self.rename or {})
        self.describe = {str(name): str(text or "") for name, text in (self.describe or {}).items()}
        for name in ("keep", "drop", "test_split"):
            setattr(self, name, _filters_from(getattr(self, name), _flag(name)))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                if str(value).lower() not in choices:
                    raise unknown_name(_flag(name), str(value), choices)
                setattr(self, name, value.lower())
        if self.grades is not None:
            if self.target not in (None, "grade"):
                raise UserError(f"--grades does not go with --target {self.target}. Drop one.")
            self.target, self.grades = "grade", _grades_from(self.grades)

    @property
    def columns(self) -> Columns:
        label = self.label_column
        several = () if isinstance(label, str | None) else tuple(label)
        group = None if self.names_no_group else self.group_column
        return Columns(
            path=self.path_column,
            label=label if isinstance(label, str | None) else ",".join(several),
            domain=self.domain_column,
            group=group,
            factors=tuple(self.factor_columns),
            encoding=self.encoding,
            template=self.path_template,
            label_list=several,
            target=self.target,
            needs_labels=self.needs_labels,
        )

    @property
    def names_no_group(self) -> bool:
        return (self.group_column or "").lower() == NO_GROUPS

    @property
    def root(self) -> Path | None:
        root = absolute(self.image_root) if self.image_root else None
        if root and not root.is_dir():
            raise UserError(f"The image root {root} is not a folder. Check --image-root.")
        return root

    @property
    def level_names(self) -> list[str]:
        names = filter(None, map(str.strip, re.split(r"[/\\,]", self.levels or "")))
        return [_LEVELS.get(name.lower(), name) for name in names]

    @property
    def wants_table(self) -> bool:
        flags = (self.image_root, self.path_column, self.path_template)
        return self.labels_from == "tables" or any(flags)

    def changes(self) -> list[str]:
        """The arguments that would change a data set. The others only permit something."""
        permissions = {"skip_bad", "use_test", "needs_labels"}
        permissions |= {"group_column"} if self.names_no_group else set()
        return [
            name
            for name, value in vars(self).items()
            if name not in permissions
            and value is not None
            and not (isinstance(value, Sized) and len(value) == 0)
        ]

    def origin(self, source: str | list[str]) -> dict[str, Any]:
        """The JSON arguments that read `source` again, from any working folder."""
        arguments = vars(self) | {"image_root": self.root and str(self.root)}
        return {"source": source} | {name: value for name, value in arguments.items() if value}


def absolute(path: str | os.PathLike[str]) -> Path:
    # Unlike Path's methods, these resolve `..` but not links, and pass over an unknown `~name`.
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _filters_from(given: Any, flag: str) -> Filters:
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


def _grades_from(given: Sequence[Any]) -> list[str]:
    grades = list(map(cell_text, re.split("[,<]", given) if isinstance(given, str) else given))
    if len(set(map(name_key, filter(None, grades)))) < max(2, len(grades)):
        raise UserError(
            "--grades takes two or more different grades, from the lowest to the highest, such as "
            f"none,mild,severe. It was given {listing(map(repr, grades), 20)}."
        )
    return grades


def _as_text(names: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(old): _as_text(new) if isinstance(new, Mapping) else None if new is None else str(new)
        for old, new in names.items()
    }
