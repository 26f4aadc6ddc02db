"""What the user asked of a comparison's report. None of it changes a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from unseen.data.dataset import Dataset
from unseen.linear.operating_point import OperatingPoint
from unseen.runs.stored import validated
from unseen.stats.metrics import AUROC, metric_named
from unseen.support.errors import UserError
from unseen.support.files import read_versioned

FORMAT = 1
OPTIONS = "report.json"


class ReportOptions(BaseModel):
    """They are stored, so that the report can be made again without the data."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    metric: str | None = None
    positive: str | None = None
    fingerprint: str = ""
    """The data whose rows the rest describe."""
    columns: dict[str, list[str]] = {}
    """Those that divide the images into subgroups."""
    paths: list[str] = []

    @classmethod
    def of(
        cls, data: Dataset, metric: str | None, positive: str | None, by: Sequence[str]
    ) -> "ReportOptions":
        OperatingPoint.of(data.classes, positive)
        metric = metric and metric_named(metric).name
        if metric == AUROC.name and np.count_nonzero(data.counts(), axis=1).max() < 2:
            raise UserError("AUROC needs a domain that has two classes. Choose another --metric.")
        return cls(
            metric=metric,
            positive=positive,
            fingerprint=data.fingerprint,
            columns={name: data.column(name).text(np.arange(len(data))).tolist() for name in by},
            paths=list(data.typed_paths or data.paths),
        )

    @classmethod
    def load(cls, folders: Sequence[Path]) -> "ReportOptions":
        """Those of the first folder that holds a comparison's."""
        for folder in folders:
            if (path := folder / OPTIONS).is_file() and (folder / "runs").is_dir():
                return validated(cls, read_versioned(path, FORMAT), path)
        return cls()

    def but(self, metric: str | None, positive: str | None) -> "ReportOptions":
        given = {"metric": metric, "positive": positive}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})
