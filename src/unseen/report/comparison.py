"""The outcome of a comparison, from its stored runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import attrgetter
from typing import Any

import pandas as pd
from more_itertools import map_reduce

from unseen.report.ranking import Ranking, rankings_of
from unseen.report.tables import grids_of
from unseen.report.train_command import train_command
from unseen.report.verdict import verdict_of
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError, listing
from unseen.support.tables import Grid, render, wrap

_SCORES = ("accuracy", "balanced_accuracy")
_OF_THE_RUN = ("source_accuracy", "seconds")
COLUMNS = ("method", "holdout", "seed", *_SCORES, *_OF_THE_RUN)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Print it for the tables and the verdict."""

    runs: list[StoredRun]
    """The finished runs."""
    rankings: list[Ranking]
    left_out: dict[str, str]
    """Why each method that could not work here was not run."""
    failures: dict[str, str]
    """Why each run that was started has no result."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The content of `results.csv`: a row per run and held-out domain."""
        return pd.DataFrame(self._records(), columns=COLUMNS)

    @property
    def best(self) -> str:
        """The recipe to use: `auto` or ERM, unless another wins beyond noise."""
        return self.leading.best.method

    @property
    def next_command(self) -> str:
        """The command that trains `best` on all domains."""
        return train_command(self.leading.best.runs[0])

    @cached_property
    def leading(self) -> Ranking:
        """Of the tables on the first one's data and domains, that with the best result."""
        first = self.rankings[0]
        task = attrgetter("record.data.fingerprint", "domains")
        alike = [table for table in self.rankings if task(table) == task(first)]
        return max(alike, key=lambda table: table.best.mean(first.balanced))

    def _records(self) -> Iterator[tuple[Any, ...]]:
        for table in self.rankings:
            suffix = f" [{table.record.title}]" if len(self.rankings) > 1 else ""
            for row, domain in product(table.rows, table.domains):
                for seed, cell in sorted(row.cells.get(domain, {}).items()):
                    scores = attrgetter(*_SCORES)(cell.score)
                    whole_run = attrgetter(*_OF_THE_RUN)(cell.run.outcome)
                    yield row.label + suffix, domain, seed, *scores, *whole_run

    def grids(self) -> list[Grid]:
        return [grid for table in self.rankings for grid in grids_of(table)]

    def omissions(self) -> list[str]:
        """A sentence for each method left out, and for each cause of failure."""
        causes = map_reduce(self.failures, self.failures.get)
        return [f"Left out {name}: {reason}" for name, reason in self.left_out.items()] + [
            f"No result from {listing(names)}: {cause}" for cause, names in causes.items()
        ]

    def __str__(self) -> str:
        parts = []
        for table in self.rankings:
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
    left_out: dict[str, str] | None = None,
    failures: dict[str, str] | None = None,
) -> Comparison:
    """Compare the runs that have finished and held a domain out."""
    finished = [run for run in runs if run.finished]
    comparison = Comparison(finished, rankings_of(finished), left_out or {}, failures or {})
    if not comparison.rankings:
        problem = "No finished run held a domain out, so there is nothing to compare."
        way_out = comparison.omissions() or ["Run `unseen compare`, or `unseen train --holdout`."]
        raise UserError("\n".join([problem, *way_out]))
    return comparison
