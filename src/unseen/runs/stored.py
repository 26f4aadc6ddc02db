"""A run's folder, read back. `docs/reference.md` describes each file."""

import io
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError

from unseen.runs.record import FORMAT, Outcome, RunRecord
from unseen.support import notebook
from unseen.support.errors import NewerFormat, UserError
from unseen.support.files import atomic, read_versioned, require_format
from unseen.support.tables import Grid, percent

CONFIG = "config.json"
METRICS = "metrics.jsonl"
RESULT = "result.json"
HELDOUT = "heldout.npz"
ANALYSIS_STATE = "analysis.safetensors"
HELDOUT_FORMAT = 2
CHECKPOINT = "checkpoint.safetensors"
SET_ASIDE = ".damaged"
"""Ends the name of a folder that no longer says which run it holds."""
_THUMBNAIL_SIDE = 448

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Heldout:
    """The prediction for each scored image. `domain`, `label` and `predicted` index the names."""

    domains: np.ndarray
    classes: np.ndarray
    row: np.ndarray
    """The image's position in the data set, which pairs it across runs."""
    domain: np.ndarray
    group: np.ndarray
    """Images with the same number are not independent; without groups each has its own."""
    label: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    mistakes: np.ndarray
    """Positions, in the arrays above, of the most confident mistakes."""
    mistake_paths: np.ndarray
    thumbnails: np.ndarray
    """Those mistakes, each as the bytes of a JPEG file."""
    paths: np.ndarray | None = None
    """Format 1 has none of the arrays from here on."""
    probabilities: np.ndarray | None = None
    """A column for each of `classes`. Left out where they would be too many."""
    copy_of: np.ndarray | None = None
    """The path of a source image that shows the same, or else nothing."""
    shares_group: np.ndarray | None = None
    """Whether the image's group has source images too."""

    def save(self, path: Path) -> None:
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        with atomic(path) as scratch:
            np.savez_compressed(scratch, format=HELDOUT_FORMAT, **arrays)


@dataclass(frozen=True)
class StoredRun:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_versioned(self.folder / CONFIG, FORMAT)

    @cached_property
    def result(self) -> dict[str, Any]:
        return read_versioned(self.folder / RESULT, FORMAT)

    @cached_property
    def record(self) -> RunRecord:
        """`config`, validated."""
        return validated(RunRecord, self.config, self.folder / CONFIG)

    @cached_property
    def outcome(self) -> Outcome:
        """`result`, validated."""
        return validated(Outcome, self.result, self.folder / RESULT)

    @property
    def finished(self) -> bool:
        """The result is written last, so every other file is whole once it is there."""
        return (self.folder / RESULT).is_file()

    @cached_property
    def damaged_file(self) -> str | None:
        """The first that cannot be read, of the files that a report needs."""
        readers: dict[str, Callable[[], object]] = {CONFIG: lambda: self.record}
        if self.finished:
            readers |= {RESULT: lambda: self.outcome, METRICS: self.metrics, HELDOUT: self.heldout}
        for name, read in readers.items():
            try:
                read()
            except NewerFormat:
                raise
            except UserError:
                return name
        return None

    def metrics(self) -> list[dict[str, Any]]:
        """One record per evaluation.

        Each has `step`, `step_seconds`, `loss` and each term's mean since the last record, and
        `source_loss` and `source_accuracy` where there is validation data.
        """
        path = self.folder / METRICS
        try:
            return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {path}: {error}. Restore it from a copy.") from error

    def heldout(self) -> Heldout | None:
        """None for a run that held nothing out."""
        if not self.record.holdout:
            return None
        path = self.folder / HELDOUT
        try:
            with np.load(path, allow_pickle=False) as stored:
                arrays = dict(stored)
            require_format(path, int(arrays.pop("format")), HELDOUT_FORMAT)
            if (pixels := arrays["thumbnails"]).ndim == 4:  # format 1
                arrays["thumbnails"] = thumbnails_of(map(Image.fromarray, pixels))
            return Heldout(**arrays)
        except (NewerFormat, MemoryError):
            raise
        except Exception as error:  # zipfile, zlib and NumPy each have their own
            raise UserError(f"Cannot read {path}: {error}. Restore it from a copy.") from error

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        if not self.finished:
            return notebook.fragment(f"An unfinished run, in {self.folder}")
        record, outcome = self.record, self.outcome
        rows = [["Validation, at the sites trained on", percent(outcome.source_accuracy)]]
        rows += [[f"{name}, held out", percent(s.accuracy)] for name, s in outcome.domains.items()]
        grid = Grid(f"{record.method} on {record.title}", ["Images", "Accuracy (%)"], rows)
        return notebook.fragment(grid, *outcome.notes, f"The model is in {self.folder}")


def thumbnails_of(images: Iterable[Image.Image]) -> np.ndarray:
    files = []
    for image in images:
        small, file = image.copy(), io.BytesIO()
        small.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
        small.save(file, "jpeg", quality=85)
        files.append(file.getvalue())
    return np.array(files, bytes)


def validated(schema: type[M], content: dict[str, Any], path: Path) -> M:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UserError(
            f"{path} is damaged ({where}: {first['msg']}). Restore it from a copy."
        ) from error


def find_runs(folders: Iterable[Path]) -> list[StoredRun]:
    """Every run, finished or not, in or below these folders, leaving out runs' own sub-runs."""
    found: dict[Path, StoredRun] = {}
    pending = list(folders)[::-1]
    seen = set()
    while pending:
        folder = pending.pop()
        if not folder.is_dir() or folder.resolve() in seen or folder.suffix == SET_ASIDE:
            continue
        seen.add(folder.resolve())
        if _holds_a_run(folder):
            found[folder.resolve()] = StoredRun(folder)
        else:
            pending.extend(sorted(folder.iterdir(), reverse=True))
    return list(found.values())


def identified(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """Those that still say which run they are."""
    return [run for run in runs if run.damaged_file != CONFIG]


def damage_in(runs: Iterable[StoredRun]) -> dict[str, str]:
    """Why each damaged run is left out of a report, by folder."""
    way_out = "is missing or damaged. Run its command again to train it anew."
    return {str(run.folder): f"{run.damaged_file} {way_out}" for run in runs if run.damaged_file}


def _holds_a_run(folder: Path) -> bool:
    try:
        return {"format", "method", "settings"} <= set(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        return (folder / RESULT).is_file() and (folder / METRICS).is_file()
