"""Bringing stored runs up to date before a command continues them."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from unseen.deep.tensor_files import load_tensors
from unseen.runs.stored import ANALYSIS_STATE, CONFIG, RESULT, SET_ASIDE, StoredRun, identified
from unseen.support.array_files import DamagedFile
from unseen.support.files import write_json
from unseen.support.progress import log

_MODEL = "model.safetensors"
_TENSOR_FILES = [_MODEL, "backbone.safetensors", "calibration.safetensors"]
_TENSOR_FILES += ["trained_on.safetensors", ANALYSIS_STATE]


def is_unidentified(folder: Path) -> bool:
    return (folder / CONFIG).exists() and StoredRun(folder).damaged_file == CONFIG


def reopen_damaged(folders: Iterable[Path], needs_model: bool = False) -> None:
    """Make each damaged run an unfinished one, so that it is trained again.

    A comparison's models are many, and may have been deleted to save room, so they get only a
    quick look. With `needs_model` they must be there, and every byte is checked.
    """
    for folder in folders:
        run = StoredRun(folder)
        if is_unidentified(folder):
            names = (folder.with_name(f"{folder.name}.{n}{SET_ASIDE}") for n in count(1))
            aside = folder.rename(next(name for name in names if not name.exists()))
            log.warning("%s is damaged, so its run is trained again.", aside / CONFIG)
        elif run.finished and (name := run.damaged_file or _damaged_tensors(folder, needs_model)):
            log.warning("%s is missing or damaged, so its run is trained again.", folder / name)
            (folder / RESULT).unlink(missing_ok=True)


def follow_data(runs: Iterable[StoredRun], origin: dict[str, Any] | None) -> None:
    """Record where the same data now lies, for `analyze` and for the commands that are printed."""
    for run in identified(runs):
        if origin and run.record.data.origin != origin:
            data = run.config["data"] | {"origin": origin}
            write_json(run.folder / CONFIG, run.config | {"data": data})


def _damaged_tensors(folder: Path, needs_model: bool) -> str | None:
    for name in _TENSOR_FILES:
        path = folder / name
        try:
            if needs_model and (path.exists() or name == _MODEL):
                load_tensors(path)
            elif path.exists():
                safe_open(path, "pt")
        except (DamagedFile, SafetensorError):
            return name
    return None
