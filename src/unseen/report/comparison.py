"""The outcome of a comparison, from its stored runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from unseen.report.ranking import Standings, standings_of
from unseen.report.tables import grids_of
from unseen.report.train_command import train_command
from unseen.report.verdict import verdict_of
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError, listing
from unseen.support.tables import Grid, render, wrap

COLUMNS = (
    "method",
    "holdout",
    "seed",
    "accuracy",
    "balanced_accuracy",
    "source_accuracy",
    "seconds",
)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the tables and the verdict."""

    runs: list[StoredRun]
    """The finished runs."""
    standings: list[Standings]
    left_out: dict[str, str]
    """Why each method that could not work here was not run."""
    failures: dict[str, str]
    """Why each run that was started has no result."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The content of `results.csv`: a row per run and held-out domain."""
        return pd.DataFrame(self.records(), columns=list(COLUMNS))

    @property
    def best(self) -> str:
        """The recipe to use: `auto` or ERM, unless another wins beyond noise."""
        return self.leading.best.method

    @property
    def next_command(self) -> str:
        """The command that trains `best` on all domains."""
        return train_command(self.leading.best.runs[0])

    @cached_property
    def leading(self) -> Standings:
        """Of the tables on the first one's data and domains, that with the best result."""

        def task(table: Standings) -> tuple[str, list[str]]:
            return table.config["data"]["fingerprint"], table.domains

        first = self.standings[0]
        alike = [table for table in self.standings if task(table) == task(first)]
        return max(alike, key=lambda table: table.best.mean(first.balanced))

    def records(self) -> list[tuple[Any, ...]]:
        """`COLUMNS` for each run and held-out domain."""
        records = []
        for table in self.standings:
            suffix = f" [{table.title}]" if len(self.standings) > 1 else ""
            for row in table.rows:
                for domain in table.domains:
                    for seed, cell in sorted(row.cells.get(domain, {}).items()):
                        scores = cell.score.accuracy, cell.score.balanced_accuracy
                        whole_run = cell.run.result["source_accuracy"], cell.run.result["seconds"]
                        records.append((row.label + suffix, domain, seed, *scores, *whole_run))
        return records

    def grids(self) -> list[Grid]:
        return [grid for table in self.standings for grid in grids_of(table)]

    def omissions(self) -> list[str]:
        """A sentence for each method left out, and for each cause of failure."""
        causes: dict[str, list[str]] = {}
        for name, cause in self.failures.items():
            causes.setdefault(cause, []).append(name)
        return [f"Left out {name}: {reason}" for name, reason in self.left_out.items()] + [
            f"No result from {listing(names)}: {cause}" for cause, names in causes.items()
        ]

    def __str__(self) -> str:
        parts = []
        for table in self.standings:
            verdict = verdict_of(table)
            sentences = [verdict.headline, *verdict.findings, *verdict.advice]
            parts += [render(grids_of(table)), "\n".join(map(wrap, sentences))]
        parts.append("\n".join(map(wrap, self.omissions())))
        parts.append(f"Next, train {self.best} on all domains:\n  {self.next_command}")
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__


def summarize(
    runs: Sequence[StoredRun],
    *,
    left_out: Mapping[str, str] | None = None,
    failures: Mapping[str, str] | None = None,
) -> Comparison:
    """Compare the runs that have finished and held a domain out."""
    finished = [run for run in runs if run.finished]
    standings = standings_of(finished)
    comparison = Comparison(finished, standings, dict(left_out or {}), dict(failures or {}))
    if not standings:
        problem = "No finished run held a domain out, so there is nothing to compare."
        way_out = comparison.omissions() or ["Run `unseen compare`, or `unseen train --holdout`."]
        raise UserError("\n".join([problem, *way_out]))
    return comparison
