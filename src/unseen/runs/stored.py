"""A run's folder, read back. `docs/reference.md` describes each file."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unseen.data.splits import Split
from unseen.model import migrate
from unseen.runs.evidence import Scores
from unseen.runs.heldout import FORMAT as HELDOUT_FORMAT
from unseen.runs.heldout import Heldout
from unseen.runs.private import restored
from unseen.runs.record import FORMAT, Outcome, RunRecord
from unseen.support import notebook
from unseen.support.array_files import load_dataclass
from unseen.support.errors import NewerFormat, UserError
from unseen.support.files import read_versioned, require_format
from unseen.support.records import validated
from unseen.support.tables import Grid, percent

CONFIG = "config.json"
METRICS = "metrics.jsonl"
RESULT = "result.json"
HELDOUT = "heldout.npz"
ANALYSIS_STATE = "analysis.safetensors"
SPLIT = "split.safetensors"
SOURCE_SCORES = "source-scores.safetensors"
NETWORK = "network.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SET_ASIDE = ".damaged"
"""Ends the name of a folder that no longer says which run it holds."""


@dataclass(frozen=True)
class SourceScores:
    validation: Scores
    by_site: Scores | None


@dataclass(frozen=True)
class StoredRun:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_versioned(self.folder / CONFIG, FORMAT)

    @cached_property
    def result(self) -> dict[str, Any]:
        return read_versioned(self.folder / RESULT, FORMAT)

    @property
    def is_old(self) -> bool:
        """Whether an earlier release wrote it. Its files are read through `migrate`."""
        return self.config["format"] < FORMAT

    @cached_property
    def stored_record(self) -> RunRecord:
        """`config`, validated."""
        try:
            config = migrate.run_config(self.config) if self.is_old else self.config
        except (KeyError, TypeError, AttributeError):
            config = self.config  # so that the check below names what is amiss
        return validated(RunRecord, config, self.folder / CONFIG)

    @cached_property
    def record(self) -> RunRecord:
        """The same with the paths and names that the folder does not hold."""
        return self.stored_record if self.is_old else restored(self.stored_record, self.folder)

    @property
    def pictures(self) -> Path:
        """Pictures of training images lie beside the folder, which may be handed to others."""
        folder = self.folder.resolve()
        is_inside = (folder / "translations.png").exists()  # as earlier releases put them
        return folder if is_inside else folder.with_name(f"{folder.name}.pictures")

    def split(self) -> Split | None:
        """None before the run has begun, and where an earlier release began it."""
        path = self.folder / SPLIT
        return load_dataclass(path, Split) if path.exists() else None

    def source_scores(self) -> SourceScores | None:
        path = self.folder / SOURCE_SCORES
        return load_dataclass(path, SourceScores) if path.exists() else None

    @cached_property
    def outcome(self) -> Outcome:
        """`result`, validated."""
        result = migrate.run_result(self.result) if self.result["format"] < FORMAT else self.result
        return validated(Outcome, result, self.folder / RESULT)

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
        if self.record.closed_form and not path.exists():  # a head takes no steps
            return []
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
            require_format(path, version := int(arrays.pop("format")), HELDOUT_FORMAT)
            return Heldout(
                **(migrate.heldout_arrays(arrays) if version < HELDOUT_FORMAT else arrays)
            )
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
        return (folder / RESULT).is_file() and any((folder / n).is_file() for n in (METRICS, SPLIT))
