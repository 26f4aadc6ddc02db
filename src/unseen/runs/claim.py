"""Beginning a run in a folder: only the run that the folder holds, and only once at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError, safe_open

from unseen.data.dataset import Dataset
from unseen.model.migrate import reading_advice
from unseen.runs import private
from unseen.runs.plan import Plan
from unseen.runs.record import RunRecord
from unseen.runs.stored import CHECKPOINT, CONFIG, SPLIT, StoredRun
from unseen.support.array_files import save_dataclass
from unseen.support.errors import UserError, listing
from unseen.support.files import write_json
from unseen.support.outputs import claimed

_OUR_NAMES = (
    "*.safetensors",
    "*.onnx",
    "model.json",
    "result.json",
    "metrics.jsonl",
    "README.md",
    "card.html",
    "heldout.npz",
    "results.csv",
    "translations*.json",
)


@contextmanager
def begun(data: Dataset, plan: Plan, folder: Path) -> Iterator[bool]:
    """Hold the folder, with its record and split written. Yields whether work is left to do."""
    record = plan.record(data)
    with claimed(folder):
        require_same_run(record, folder)
        if is_pending := not StoredRun(folder).finished:  # another command may have done it
            if not (folder / CONFIG).exists():
                (folder / CHECKPOINT).unlink(missing_ok=True)  # nothing says which run it is from
            write_record(record, folder)
            save_dataclass(folder / SPLIT, plan.split(data))
        yield is_pending


def write_record(record: RunRecord, folder: Path) -> None:
    private.remember(record)
    write_json(folder / CONFIG, private.shareable(record).model_dump())


def require_same_run(wanted: RunRecord, folder: Path, but: frozenset[str] = frozenset()) -> None:
    """Refuse a folder that holds another run, or files that this one would overwrite.

    The settings in `but` may differ.
    """
    if not (folder / CONFIG).exists():
        held = {path.name for pattern in _OUR_NAMES for path in folder.glob(pattern)}
        held -= {CHECKPOINT} if _is_our_checkpoint(folder / CHECKPOINT) else set()
        if taken := sorted(name for name in held if not name.startswith(".")):
            raise UserError(f"{folder} already holds {listing(taken)}. Choose another --out.")
        return
    run = StoredRun(folder)
    way_out = "Choose another --out, or delete that folder to start again."
    if run.record.data.fingerprint != wanted.data.fingerprint:
        raise UserError(
            f"The data is not what the run in {folder} began with: images or labels have "
            f"changed. {way_out}{reading_advice(run.config)}"
        )
    require_same_code(wanted, run)
    now = wanted if run.is_old else private.shareable(wanted)
    if changed := run.stored_record.changes_in(now, but):
        raise UserError(f"{folder} holds a run with other settings: {listing(changed)}. {way_out}")


def _is_our_checkpoint(path: Path) -> bool:
    """Other programs give their weights the same name."""
    with suppress(OSError, SafetensorError), safe_open(path, "np") as file:
        return "outline" in (file.metadata() or {})
    return False


def require_same_code(wanted: RunRecord, run: StoredRun) -> None:
    if edited := run.record.edited_in(wanted):
        raise UserError(
            f"{run.folder} was trained with other code for {listing(edited)}. "
            "Delete the runs that used it, or choose another --out."
        )
