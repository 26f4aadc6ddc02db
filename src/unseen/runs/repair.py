"""Bringing stored runs up to date before a command continues them."""

from collections.abc import Iterable
from itertools import count
from pathlib import Path

from safetensors import SafetensorError, safe_open

from unseen.model.folder import PARAMETERS, open_model
from unseen.runs.stored import CONFIG, RESULT, SET_ASIDE, StoredRun
from unseen.support.array_files import DamagedFile
from unseen.support.errors import NewerFormat, UserError
from unseen.support.progress import log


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
        elif run.finished and (name := run.damaged_file or _damaged_model(folder, needs_model)):
            log.warning("%s is missing or damaged, so its run is trained again.", folder / name)
            (folder / RESULT).unlink(missing_ok=True)


def _damaged_model(folder: Path, needs_model: bool) -> str | None:
    for path in sorted(folder.glob("[!.]*.safetensors")):
        try:
            safe_open(path, "np")
        except SafetensorError:
            return path.name
    try:
        if needs_model:
            open_model(folder)
    except NewerFormat:
        raise
    except UserError as error:
        if isinstance(error, DamagedFile) or not (folder / PARAMETERS).exists():
            return PARAMETERS
        raise
    return None
