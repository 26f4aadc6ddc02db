"""Claiming a run's folder: one command at a time, and only for the run that it holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from unseen.runs.record import RunRecord
from unseen.runs.stored import CONFIG, METRICS, RESULT, StoredRun, find_runs, identified
from unseen.support.errors import UserError, listing
from unseen.support.files import remove_partial_files

_WOULD_BE_OVERWRITTEN = (METRICS, RESULT, "model.safetensors", "README.md", "results.csv")


@contextmanager
def claimed(folder: Path, way_out: str = "choose another --out") -> Iterator[None]:
    """Hold the folder's lock. The system frees it when a process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another command is writing to {folder}. Wait for it, or {way_out}."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Make it writable, or {way_out}."
        ) from error
    with held:
        remove_partial_files(folder)
        yield


def require_same_run(wanted: RunRecord, folder: Path) -> None:
    """Refuse a folder that holds another run, or files that this one would overwrite."""
    if not (folder / CONFIG).exists():
        if taken := [name for name in _WOULD_BE_OVERWRITTEN if (folder / name).exists()]:
            raise UserError(f"{folder} already holds {listing(taken)}. Choose another --out.")
        return
    stored = StoredRun(folder).record
    way_out = "Choose another --out, or delete that folder to start again."
    if stored.data.fingerprint != wanted.data.fingerprint:
        raise UserError(
            f"The data is not what the run in {folder} began with: images or labels have "
            f"changed. {way_out}"
        )
    require_same_code(wanted, StoredRun(folder))
    if changed := stored.changes_in(wanted):
        raise UserError(f"{folder} holds a run with other settings: {listing(changed)}. {way_out}")


def require_same_code(wanted: RunRecord, run: StoredRun) -> None:
    if edited := run.record.edited_in(wanted):
        raise UserError(
            f"{run.folder} was trained with other code for {listing(edited)}, or under another "
            "version of Python. Delete the runs that used it, or choose another --out."
        )


def edition_begun_in(folder: Path, preset: str) -> int | None:
    """The edition of this preset that the runs in or below `folder` began with, if any has."""
    records = (run.record for run in identified(find_runs([folder])))
    begun = [record for record in records if record.settings.preset == preset]
    plain = [record for record in begun if not record.variant]  # a variant may set its own
    return max((record.settings.edition for record in plain or begun), default=None)
