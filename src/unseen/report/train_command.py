"""The command that trains a compared method on all domains."""

import shlex
from collections.abc import Collection
from typing import Any

from unseen.runs.stored import StoredRun
from unseen.support.files import write_json

_DATA_FLAGS = ("path_column", "label_column", "domain_column", "group_column", "image_root")
_SETTING_FLAGS = ("backbone", "image_size", "steps")
_RENAME_FILE = "rename.yaml"


def train_command(run: StoredRun, without: Collection[str] = ()) -> str:
    """A shell command, or a Python call if the data came from memory."""
    method, origin, preset = run.record.method, run.record.data.origin, run.record.settings.preset
    values = {key: value for key, value in run.record.given.items() if key not in without}
    if origin is None:
        settings = f", settings={values!r}" if values else ""
        return f"unseen.train(data, method={method!r}, preset={preset!r}{settings}, out='model')"
    words = ["unseen", "train", str(origin["source"]), "--method", method]
    words += ["--preset", preset, *_data_flags(origin)]
    if origin.get("rename"):
        words += ["--config", str(run.folder.absolute() / _RENAME_FILE)]
    for key, value in values.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        words += [_flag(key), text] if key in _SETTING_FLAGS else ["--set", f"{key}={text}"]
    return shlex.join([*words, "--out", "model"])


def write_rename_file(run: StoredRun) -> None:
    """A map of class names has no flag, so `train_command` takes it from a file."""
    if rename := (run.record.data.origin or {}).get("rename"):
        write_json(run.folder / _RENAME_FILE, {"rename": rename})


def _data_flags(origin: dict[str, Any]) -> list[str]:
    named = [key for key in (*_DATA_FLAGS, "estimate_domains") if origin.get(key)]
    words = [word for key in named for word in (_flag(key), str(origin[key]))]
    for column in origin.get("factor_columns") or ():
        words += ["--factor-column", column]
    return words + ["--skip-bad"] * bool(origin.get("skip_bad"))


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
