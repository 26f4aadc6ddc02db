"""The command that trains a compared method on all domains."""

import shlex
from collections.abc import Collection, Mapping
from typing import Any

from unseen.presets import preset_named
from unseen.runs.stored import StoredRun
from unseen.support.files import write_json

_DATA_FLAGS = ("path_column", "label_column", "domain_column", "group_column", "image_root")
_SETTING_FLAGS = ("backbone", "image_size", "steps", "positive", "specificity", "sensitivity")
_RENAME_FILE = "rename.yaml"


def train_command(
    run: StoredRun, without: Collection[str] = (), more: Mapping[str, Any] | None = None
) -> str:
    """A shell command, or a Python call if the data came from memory."""
    method, origin, preset = run.record.method, run.record.data.origin, run.record.settings.preset
    values = {key: value for key, value in run.record.given.items() if key not in without}
    values |= more or {}
    if (edition := run.record.settings.edition) < preset_named(preset).edition:
        values["edition"] = edition  # or it would train what this comparison did not score
    if origin is None:
        settings = f", settings={values!r}" if values else ""
        return f"unseen.train(data, method={method!r}, preset={preset!r}{settings}, out='model')"
    sources = origin["source"] if isinstance(origin["source"], list) else [origin["source"]]
    words = ["unseen", "train", *sources, "--method", method]
    words += ["--preset", preset, *_data_flags(origin)]
    for file in run.record.own_code.plugins if run.record.own_code else ():
        words += ["--plugin", file]
    if _maps(origin):
        words += ["--config", str(run.folder.absolute() / _RENAME_FILE)]
    for key, value in values.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words += [_flag(key), text] if key in _SETTING_FLAGS else ["--set", f"{key}={text}"]
    return shlex.join([*words, "--out", "model"])


def write_rename_file(run: StoredRun) -> None:
    """Maps of names have no flag, so `train_command` takes them from a file."""
    if maps := _maps(run.record.data.origin or {}):
        write_json(run.folder / _RENAME_FILE, maps)


def _maps(origin: dict[str, Any]) -> dict[str, Any]:
    return {key: origin[key] for key in ("rename", "describe") if origin.get(key)}


def _data_flags(origin: dict[str, Any]) -> list[str]:
    further = ("path_template", "levels", "labels_from", "encoding", "estimate_domains")
    named = [key for key in (*_DATA_FLAGS, *further) if origin.get(key)]
    words = [word for key in named for word in (_flag(key), str(origin[key]))]
    for column in origin.get("factor_columns") or ():
        words += ["--factor-column", column]
    for key in ("keep", "drop"):
        for column, values in origin.get(key, {}).items():
            words += [word for value in values for word in (_flag(key), f"{column}={value}")]
    return words + ["--skip-bad"] * bool(origin.get("skip_bad"))


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
