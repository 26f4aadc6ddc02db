"""Recipes with values of their own, such as `poem[discrimination=false]+swad`."""

import re
from dataclasses import dataclass, fields

from unseen.learners.registry import AUTO, method_class
from unseen.learners.settings import Settings
from unseen.support.errors import UserError

_PART = re.compile(r"([^\[\]]*)(?:\[([^\[\]]*)\]\s*)?")
_SETTINGS = {setting.name for setting in fields(Settings)}


@dataclass(frozen=True)
class Variant:
    recipe: str
    values: dict[str, str]
    """Settings and `method.option` values, as typed."""
    text: str
    """Spelled one way, whatever the spacing and the order of the values."""


def split_outside_brackets(text: str, separator: str) -> list[str]:
    return re.split(rf"{re.escape(separator)}(?![^\[]*\])", text)


def parse_variant(text: str) -> Variant:
    """A name in brackets is that method's option if it has one so named, and else a setting."""
    names, spelled, values = [], [], {}
    for part in split_outside_brackets(text, "+"):
        if not (match := _PART.fullmatch(part)):
            raise _malformed(text)
        name, own = match[1].strip().lower(), {}
        # A comma that no `key=` follows belongs to the value, as in stages=layer1,layer2.
        for assignment in re.split(r",(?=\s*[\w.-]+\s*=)", match[2]) if match[2] else ():
            key, equals, value = map(str.strip, assignment.partition("="))
            if not equals or _full_key(name, key) in values:
                raise _malformed(text)
            own[key] = values[_full_key(name, key)] = value
        listed = ",".join(f"{key}={value}" for key, value in sorted(own.items()))
        names.append(name)
        spelled.append(f"{name}[{listed}]" if own else name)
    return Variant("+".join(names), values, "+".join(spelled))


def _full_key(method: str, key: str) -> str:
    options = () if method == AUTO else fields(method_class(method).options_class())
    is_setting = key in _SETTINGS and all(option.name != key for option in options)
    return key if is_setting or "." in key else f"{method}.{key}"


def _malformed(text: str) -> UserError:
    return UserError(
        f"Cannot read {text.strip()!r}. Write a variant as poem[discrimination=false,lr=1e-4], "
        "with each name once."
    )
