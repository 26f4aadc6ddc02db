"""The --config file: YAML whose keys are a command's flags, settings, or maps of names."""

import inspect
import re
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, cast

import typer
import yaml
from more_itertools import always_iterable, duplicates_everseen
from yaml.constructor import ConstructorError

from unseen.data.readers.text import read_text
from unseen.support.errors import UserError

MAX_BYTES = 10**6
MAX_VALUES = 100_000
_MAPS = {
    "rename": dict[str, str | dict[str, str | None] | None],
    "describe": dict[str, str | None],
}
_USUAL_SLIPS = (
    "Indent with spaces, not tabs. Put `*`, or a path with backslashes, in single quotes."
)
_SECTIONS = ("settings", "set", "options")


@dataclass(frozen=True)
class ConfigFile:
    """What the file holds besides flags."""

    data: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def apply_config(ctx: typer.Context, path: Path | None) -> ConfigFile:
    """Make the file's values the defaults of the command's flags, and return the rest."""
    file, own = ConfigFile(), _flags_of(ctx.command)
    ctx.default_map = {}
    for key, value in (read_config(path) if path else {}).items():
        name = key.replace("-", "_").replace("factor_columns", "factor_column")
        if name == "plugin":
            raise UserError(
                f"A config file runs no code. Take plugin out of {path}: give --plugin."
            )
        if name in _MAPS:
            file.data[name] = _checked(_with_nulls(value), _MAPS[name], key, path)
        elif "set" in own and _is_setting(name):  # even if it has a flag, so that --set wins
            file.settings[name] = value
        elif name in own:
            ctx.default_map[own[name].name] = _flag_value(ctx, own[name], value, path)
        elif name in _flags_of_all_commands():  # One file serves them all.
            continue
        elif isinstance(value, dict):  # a method's options
            file.settings.update({f"{key}.{option}": given for option, given in value.items()})
        else:
            file.settings[key if "." in key else name] = value
    if file.settings and "set" not in own:
        _require_known(file.settings, path)
    if any(parameter.name == "model" for parameter in ctx.command.params):
        file.data.pop("describe", None)  # A finished model has read them, and has its own classes.
    return file


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_nulls(inner) for key, inner in value.items()}
    return None if isinstance(value, _Null) else value


def _require_known(settings: dict[str, Any], path: Path | None) -> None:
    """Commands that train check their settings later, along with those of --set."""
    from unseen.study.planning import check_values

    try:
        with suppress(ModuleNotFoundError):  # A site without PyTorch may use the same file.
            check_values(settings)
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None


def _flags_of(command: Any) -> dict[str, Any]:
    flags = {flag.opts[0].lstrip("-").replace("-", "_"): flag for flag in command.params}
    reads_config = flags.pop("config", None)
    return {n: f for n, f in flags.items() if reads_config and f.param_type_name == "option"}


@cache
def _flags_of_all_commands() -> set[str]:
    from unseen.cli.app import COMMANDS, app_with

    group: Any = typer.main.get_command(app_with(COMMANDS))
    return {name for command in group.commands.values() for name in _flags_of(command)}


def _is_setting(name: str) -> bool:
    from unseen.learners.settings import Settings

    return name != "preset" and name in {setting.name for setting in fields(Settings)}


def _checked(value: Any, kind: Any, key: str, path: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        cause = error.errors()[0]["msg"]
        raise UserError(f"In {path}, {key} cannot be {value!r:.80}. {cause}.") from None


def _flag_value(ctx: typer.Context, flag: Any, value: Any, path: Any) -> Any:
    """Typed as the command declares it. Paths start from the file's folder."""
    if flag.metavar == "COLUMN=A,B" and isinstance(value, dict):
        filters = _checked(value, dict[str, list[str] | str], flag.name, path).items()
        value = [f"{c}={one}" for c, v in filters for one in ([v] if isinstance(v, str) else v)]
    elif flag.multiple and isinstance(value, str):
        value = [value]
    elif flag.name in ("methods", "label_column", "grades") and isinstance(value, list):
        value = ",".join(map(str, value))
    declared = inspect.signature(cast(Any, ctx.command.callback)).parameters[flag.name].annotation
    value = _checked(value, declared, flag.name, path)
    values = [
        str(path.parent / one.expanduser()) if isinstance(one, Path) else one
        for one in (value if flag.multiple else [value])
    ]
    return values if flag.multiple else values[0]


def read_config(path: Path) -> dict[str, Any]:
    """Nested maps and lists of text, less the keys that have no value."""
    # YAML allows a tab after a key or a value, but PyYAML does not.
    text = re.sub(r"(?<=\S) *\t[ \t]*", " ", read_text(path, limit=MAX_BYTES))
    try:
        documents = list(filter(None, yaml.load_all(text, _TextLoader)))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        way_out = "Mend it there." if isinstance(error, ConstructorError) else _USUAL_SLIPS
        raise UserError(
            f"{path} is not valid YAML{f' at line {mark.line + 1}' if mark else ''}: "
            f"{getattr(error, 'problem', error)}. {way_out}"
        ) from error
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Flatten it.") from None
    if len(documents) > 1 or not all(isinstance(content, dict) for content in documents):
        raise UserError(f"{path} must be one document of `key: value` lines. Note the space.")
    content = documents[0] if documents else {}
    for section in _SECTIONS:
        if isinstance(content.get(section), dict):
            content |= content.pop(section)
    return {key: value for key, value in content.items() if value != ""}


class _Null(str):
    """Nothing, `~` or `null`, with no quotes."""


class _TextLoader(yaml.BaseLoader):
    """`007`, `no` and `5e-5` stay text, for whoever uses them to convert."""

    values = 0

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        self.constructed_objects.clear()  # so that an alias counts as all that it stands for
        self.values += 1
        if self.values > MAX_VALUES:
            raise _fault(f"it holds over {MAX_VALUES:,} values, which is the limit", node)
        is_bare = isinstance(node, yaml.ScalarNode) and not node.style
        if is_bare and node.value.startswith(("“", "„", "‘", "\xa0")):
            raise _fault("a word processor has left curly quotes or no-break spaces", node)
        if is_bare and node.value in ("", "~", "null"):
            return _Null(node.value)
        return super().construct_object(node, deep=True)

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        content = super().construct_mapping(node, deep=True)
        if repeated := next(duplicates_everseen(node.value, lambda pair: pair[0].value), None):
            raise _fault("a key is given a second time", repeated[0])
        bases = always_iterable(content.pop("<<", None), base_type=(dict, str))
        return dict(ChainMap(content, *(base for base in bases if isinstance(base, dict))))


def _fault(problem: str, node: yaml.Node) -> ConstructorError:
    return ConstructorError(None, None, problem, node.start_mark)
