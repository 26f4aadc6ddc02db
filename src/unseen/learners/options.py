"""Declaring an option with its default, meaning and search range, and reading users' values."""

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from unseen.support.errors import UserError, unknown_name

T = TypeVar("T")
_TRUTH, _NUMBER, _WHOLE = TypeAdapter(bool), TypeAdapter(FiniteFloat), TypeAdapter(int)
_SCALARS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    bool: ("true or false", _TRUTH.validate_python),
    float: ("a number", _NUMBER.validate_python),
    int: ("a whole number", lambda text: _WHOLE.validate_python(_NUMBER.validate_python(text))),
}


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    def draw(self, random: np.random.RandomState) -> float:
        return random.uniform(self.low, self.high)

    def __str__(self) -> str:
        return f"[{self.low:g}, {self.high:g}]"


class LogUniform(Uniform):
    def draw(self, random: np.random.RandomState) -> float:
        return 10 ** random.uniform(math.log10(self.low), math.log10(self.high))

    def __str__(self) -> str:
        return f"log{super().__str__()}"


class Choice:
    def __init__(self, *values: Any) -> None:
        self.values = values

    def draw(self, random: np.random.RandomState) -> Any:
        return self.values[random.choice(len(self.values))]

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, self.values)) + "}"


def option(
    default: T,
    meaning: str,
    search: Uniform | Choice | Sequence[Any] | None = None,
    *,
    least: float | None = 0,
    most: float | None = None,
) -> T:
    """A field of an options dataclass. A number must lie between `least` and `most`.

    As `search`, a tuple of two numbers is a `Uniform` range, and any other sequence a `Choice`.
    """
    details = {"meaning": meaning, "search": _as_range(search), "least": least, "most": most}
    return dataclasses.field(default=default, metadata=details)


def _as_range(search: Any) -> Uniform | Choice | None:
    if search is None or hasattr(search, "draw"):
        return search
    if isinstance(search, str) or not isinstance(search, Sequence) or not search:
        raise UserError(
            f"{search!r} is not a search range. "
            "Use Uniform(low, high), LogUniform(low, high) or Choice(a, b, c)."
        )
    is_pair = isinstance(search, tuple) and len(search) == 2
    if is_pair and all(isinstance(end, int | float) and type(end) is not bool for end in search):
        return Uniform(*sorted(search))
    return Choice(*search)


def fill_options(schema: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Build the dataclass `schema` from values that may be text, checking each."""
    fields = {field.name: field for field in dataclasses.fields(typing.cast(Any, schema))}
    hints = typing.get_type_hints(schema)
    checked = {}
    for name, value in values.items():
        if name not in fields:
            kind = "option" if prefix else "setting"
            raise unknown_name(kind, prefix + name, [prefix + known for known in fields])
        try:
            checked[name] = _convert(value, hints[name])
            _check_bounds(checked[name], fields[name].metadata)
        except _Expected as expected:
            raise UserError(f"{prefix}{name} must be {expected}, not {value!r}.") from None
    return schema(**checked)


def describe_options(schema: type) -> dict[str, dict[str, Any]]:
    """Each option's default, meaning and search range, as JSON values."""
    return {
        field.name: {
            "default": None if field.default is dataclasses.MISSING else field.default,
            "meaning": field.metadata.get("meaning", ""),
            "search": str(search) if (search := field.metadata.get("search")) else None,
        }
        for field in dataclasses.fields(schema)
    }


class _Expected(Exception):
    """Carries the description of what a value should have been."""


def _convert(value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    text = str(value).strip()
    if origin in (types.UnionType, typing.Union):
        if type(None) in arguments and text.lower() in ("none", "null", ""):
            return None
        return _convert(value, arguments[0])
    if origin is Literal:
        for allowed in arguments:
            if str(allowed).lower() == text.lower():
                return allowed
        raise _Expected("one of " + ", ".join(map(str, arguments)))
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else text.strip("[]()").split(",")
        return tuple(_convert(item, arguments[0]) for item in items if str(item).strip())
    if hint in _SCALARS:
        description, parse = _SCALARS[hint]
        try:
            return parse(text)
        except ValidationError:
            raise _Expected(description) from None
    return text if hint is str else value


def _check_bounds(value: Any, details: Mapping[str, Any]) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return
    if (least := details.get("least")) is not None and value < least:
        raise _Expected(f"at least {least:g}")
    if (most := details.get("most")) is not None and value > most:
        raise _Expected(f"at most {most:g}")
