"""What the user asked of a comparison's report. None of it changes a run."""

import inspect
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from unseen.data.dataset import Dataset, Problem
from unseen.data.spelling import without_machine_paths
from unseen.learners.registry import method_class, method_names
from unseen.linear.operating_point import OperatingPoint
from unseen.runs.stored import StoredRun, identified
from unseen.stats.metrics import AUROC
from unseen.support.errors import UserError
from unseen.support.records import read_validated
from unseen.targets import TARGETS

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
    """For the CSV files: as the user's table has them, or else in full."""
    shown_paths: list[str] = []
    """For the page, where they differ: without this machine's folders."""
    problems: list[Problem] | None = None
    """The data's, also without those folders."""
    methods: dict[str, str] = {}
    """What each method does. Finding out later would import PyTorch."""

    @classmethod
    def of(
        cls, data: Dataset, metric: str | None, positive: str | None, by: Sequence[str]
    ) -> "ReportOptions":
        (target := TARGETS[data.target]).require_classes(positive, None, None)
        OperatingPoint.of(data.classes, positive)
        metric = metric and target.metric_named(metric).name
        if metric == AUROC.name and np.count_nonzero(data.counts(), axis=1).max() < 2:
            raise UserError("AUROC needs a domain that has two classes. Choose another --metric.")
        paths, shown = data.typed_paths or data.paths, without_machine_paths(data)
        return cls(
            metric=metric,
            positive=positive,
            fingerprint=data.fingerprint,
            columns={name: data.column(name).text(np.arange(len(data))).tolist() for name in by},
            paths=list(paths),
            shown_paths=[] if shown.paths == paths else list(shown.paths),
            problems=list(shown.problems),
        )

    @classmethod
    def load(cls, folders: Sequence[Path]) -> "ReportOptions":
        """Those of the first folder that holds a comparison's."""
        for folder in folders:
            if (path := folder / OPTIONS).is_file() and (folder / "runs").is_dir():
                return read_validated(path, cls, FORMAT)
        return cls()

    def describing(self, runs: Sequence[StoredRun]) -> "ReportOptions":
        """With the first paragraph that each of these runs' methods has about itself."""
        names = {name for run in identified(runs) for name in run.record.methods} & {
            *method_names()
        }
        texts = {name: inspect.getdoc(method_class(name)) or "" for name in sorted(names)}
        return self.model_copy(
            update={"methods": {n: t.split("\n\n")[0] for n, t in texts.items()}}
        )

    def but(self, metric: str | None, positive: str | None) -> "ReportOptions":
        given = {"metric": metric, "positive": positive}
        return self.model_copy(update={k: v for k, v in given.items() if v is not None})
