"""A run's folder, read back. `docs/reference.md` describes each file."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from unseen.runs.record import FORMAT, Outcome, RunRecord
from unseen.support.errors import UserError
from unseen.support.files import atomic, read_versioned, require_format

CONFIG = "config.json"
METRICS = "metrics.jsonl"
RESULT = "result.json"
HELDOUT = "heldout.npz"
ANALYSIS_STATE = "analysis.safetensors"
CHECKPOINT = "checkpoint.safetensors"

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
    """Those mistakes as M×H×W×3 bytes."""

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        with atomic(path) as scratch:
            np.savez_compressed(scratch, format=FORMAT, **arrays)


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
        return _validated(RunRecord, self.config, self.folder / CONFIG)

    @cached_property
    def outcome(self) -> Outcome:
        """`result`, validated."""
        return _validated(Outcome, self.result, self.folder / RESULT)

    @property
    def finished(self) -> bool:
        """The result is written last, so every other file is whole once it is there."""
        return (self.folder / RESULT).is_file()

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
        except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(f"Cannot read {path}: {error}. Restore it from a copy.") from error
        require_format(path, int(arrays.pop("format")), FORMAT)
        return Heldout(**arrays)

    def __fspath__(self) -> str:
        return str(self.folder)


def _validated(schema: type[M], content: dict[str, Any], path: Path) -> M:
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
        if not folder.is_dir() or folder.resolve() in seen:
            continue
        seen.add(folder.resolve())
        if _holds_a_run(folder):
            found[folder.resolve()] = StoredRun(folder)
        else:
            pending.extend(sorted(folder.iterdir(), reverse=True))
    return list(found.values())


def _holds_a_run(folder: Path) -> bool:
    try:
        return {"format", "method", "settings"} <= set(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        return (folder / RESULT).is_file() and (folder / METRICS).is_file()
