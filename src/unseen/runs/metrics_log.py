"""Writing a run's records as they come."""

import json
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from unseen.runs.stored import METRICS
from unseen.support.errors import import_extra
from unseen.support.files import write_text

Record = dict[str, Any]


def require_tensorboard() -> ModuleType:
    return import_extra("torch.utils.tensorboard", "tensorboard", "TensorBoard logging")


class MetricsLog:
    def __init__(self, folder: Path, records: Sequence[Record], tensorboard: bool) -> None:
        """Start from `records`, dropping any that were written after the checkpoint."""
        self._path = folder / METRICS
        write_text(self._path, "".join(map(_line, records)))
        self._board = None
        if tensorboard:
            module = require_tensorboard()
            resumed_at = records[-1]["step"] + 1 if records else 0
            self._board = module.SummaryWriter(folder / "tensorboard", purge_step=resumed_at)

    def add(self, record: Record) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(_line(record))
        if self._board is not None:
            for name, value in record.items():
                if isinstance(value, float):
                    self._board.add_scalar(name, value, record["step"])

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


def _line(record: Record) -> str:
    return json.dumps(record) + "\n"
