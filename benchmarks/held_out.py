"""What the benchmarks of a new site share: each site of some data sets, held out in turn."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import unseen
from unseen.data.dataset import Dataset
from unseen.model.model import Model
from unseen.model.readout import Readout
from unseen.study.planning import make_plan
from unseen.study.run import model_in_memory
from unseen.support.tables import EMPTY, Grid, markdown


@dataclass(frozen=True)
class Fold:
    data: Dataset
    is_held_out: np.ndarray
    model: Model

    @property
    def groups(self) -> np.ndarray:
        return np.arange(len(self.data)) if self.data.group is None else self.data.group.codes

    def readout(self, rows: np.ndarray) -> Readout:
        return self.model.read_data(self.data, rows)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="+", type=Path, help="each is named after its folder")
    parser.add_argument("--group-column")
    parser.add_argument("--method", default="anchored")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    return parser


def folds_of(asked: argparse.Namespace) -> dict[str, list[Fold]]:
    """Features come from the cache, so only the first run is slow."""
    settings, folds = dict(setting.split("=", 1) for setting in asked.set), {}
    for table in asked.tables:
        data = unseen.load_data(table, group_column=asked.group_column)
        plans = (
            make_plan(data, asked.method, holdout=[s], overrides=settings) for s in data.domains
        )
        folds[table.parent.name] = [
            Fold(data, data.domain.codes == code, model_in_memory(data, plan))
            for code, plan in enumerate(plans)
        ]
    return folds


def show(title: str, header: Sequence[str], rows: dict[str, Sequence[float]]) -> None:
    """A Markdown table with a row for each data set, and one of means."""
    rows = rows | {"Mean": np.mean(list(rows.values()), axis=0)}
    cells = [
        [name, *(EMPTY if np.isnan(x) else f"{round(x, 1) + 0.0:.1f}" for x in row)]
        for name, row in rows.items()
    ]
    print(markdown(Grid(title, ["Data", *header], cells)), end="\n\n", flush=True)
