"""The command that trains a compared method on all domains."""

import json
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from unseen.runs.private import REQUEST
from unseen.runs.stored import StoredRun
from unseen.support.files import write_text
from unseen.support.outputs import output_file

_SETTING_FLAGS = {
    *("backbone", "image_size", "view", "steps"),
    *("positive", "specificity", "sensitivity", "max_error", "pool"),
}
_MAPS = ("rename", "describe")
_NAMES = "names-for-train.yaml"


def train_command(
    run: StoredRun,
    without: Collection[str] = (),
    more: Mapping[str, Any] | None = None,
    comparison: Path | None = None,
) -> str:
    """A shell command, or a Python call if the data came from memory.

    A trained network takes its verdict from `comparison`. A head holds the sites out itself.
    """
    record, origin = run.record, run.record.data.origin
    values = {key: value for key, value in record.given.items() if key not in without}
    values |= more or {}
    named = {"method": record.method, "preset": record.settings.preset}
    last = {"comparison": str(comparison)} if comparison and not record.closed_form else {}
    last["out"] = "model"
    if origin is None:
        arguments = named | ({"settings": values} if values else {}) | last
        return f"unseen.train(data, {', '.join(f'{k}={v!r}' for k, v in arguments.items())})"
    sources = origin["source"] if isinstance(origin["source"], list) else [origin["source"]]
    reading = {key: value for key, value in origin.items() if key not in ("source", *_MAPS)}
    reading["plugin"] = record.own_code and record.own_code.plugins
    reading["config"] = _maps(run) and str(_rename_file(run))
    words = ["unseen", "train", *sources, *_flags(named | reading)]
    for key, value in values.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words += _flags({key: text} if key in _SETTING_FLAGS else {"set": f"{key}={text}"})
    return shlex.join([*words, *_flags(last)])


def write_rename_file(run: StoredRun) -> None:
    """Maps of names have no flag, so `train_command` takes them from a file."""
    if maps := _maps(run):
        with output_file(_rename_file(run)) as scratch:
            write_text(scratch, json.dumps(maps, indent=2, ensure_ascii=False) + "\n")


def _rename_file(run: StoredRun) -> Path:
    """Outside the model's folder, because patients can be renamed too."""
    folder = run.folder.resolve()
    home = next((up for up in folder.parents[:2] if (up / REQUEST).is_file()), None)
    return home / _NAMES if home else folder.with_name(f"{folder.name}.{_NAMES}")


def _maps(run: StoredRun) -> dict[str, Any]:
    origin = run.record.data.origin or {}
    return {key: origin[key] for key in _MAPS if origin.get(key)}


def _flags(arguments: Mapping[str, Any]) -> Iterator[str]:
    """Python's arguments as the command line spells them."""
    for key, value in arguments.items():
        flag = "--" + key.replace("factor_columns", "factor_column").replace("_", "-")
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            for column, names in value.items():
                yield from _flags({key: [f"{column}={name}" for name in _listed(names)]})
        elif value and key in ("grades", "label_column"):
            yield from (flag, ",".join(map(str, _listed(value))))
        elif value:
            yield from (word for each in _listed(value) for word in (flag, str(each)))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
