"""The outcome of a comparison, from its stored runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import attrgetter
from pathlib import Path

import pandas as pd
from more_itertools import map_reduce

from unseen.report.adapting import Adapting
from unseen.report.classes.scores import class_grid
from unseen.report.contest import contest_of
from unseen.report.options import ReportOptions
from unseen.report.ranking import Ranking, rankings_of
from unseen.report.referral import Referrals
from unseen.report.scores import Cell
from unseen.report.tables import method_grids, metric_grid, site_grid, subgroup_grids
from unseen.report.train_command import train_command
from unseen.report.verdict import advice_of, verdict_of
from unseen.runs.stored import StoredRun, damage_in
from unseen.stats.metrics import auroc, macro_f1
from unseen.stats.verdict import Verdict
from unseen.support import notebook
from unseen.support.errors import UserError, listing
from unseen.support.tables import Grid, render, wrap

COLUMNS = (
    *("method", "holdout", "seed", "accuracy", "balanced_accuracy"),
    *("source_accuracy", "seconds", "macro_f1", "auroc"),
)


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
    options: ReportOptions
    folder: Path | None = None
    """Where `compare` wrote report.html and the runs."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The content of `results.csv`: a row per run and held-out domain."""
        records = []
        for ranking, method, domain, seed, cell in self.cells():
            if cell.score.scores:
                source = {
                    f"source_{ranking.target.on_sources.name}": cell.run.outcome.source_accuracy
                }
                which = {"method": method, "holdout": domain, "seed": seed}
                records.append(
                    which | cell.score.scores | source | {"seconds": cell.run.outcome.seconds}
                )
                continue
            scores = cell.score.accuracy, cell.score.balanced_accuracy
            whole_run = cell.run.outcome.source_accuracy, cell.run.outcome.seconds
            more = (
                found and found.value for found in (macro_f1(cell.answers), auroc(cell.answers))
            )
            values = method, domain, seed, *scores, *whole_run, *more
            records.append(dict(zip(COLUMNS, values, strict=True)))
        table = pd.DataFrame(records)
        return table.astype(dict.fromkeys(table.columns[3:], float))

    @property
    def best(self) -> str:
        """The recipe to use: `auto` or ERM, unless another wins beyond noise."""
        record = self.leading.best.runs[0].record
        return record.variant.text if record.variant else record.method

    @property
    def next_command(self) -> str:
        """The command that trains `best` on all domains."""
        return self.command_for(self.leading)

    @property
    def verdict(self) -> Verdict:
        """Whether `best` works at a new site."""
        return verdict_of(self.leading)

    @cached_property
    def leading(self) -> Ranking:
        """Of the tables on the first one's data and domains, that with the best result."""
        first = self.rankings[0]
        task = attrgetter("record.data.fingerprint", "domains")
        alike = [table for table in self.rankings if task(table) == task(first)]
        return max(alike, key=lambda table: table.mean(table.best, first.usual))

    def command_for(self, ranking: Ranking) -> str:
        named = ranking.options.positive is not None and not ranking.point.rate
        positive = {"positive": ranking.options.positive} if named else {}
        folder = ranking.folder if (ranking.folder / "runs").is_dir() else None
        return train_command(ranking.best.runs[0], more=positive, comparison=folder)

    def cells(self) -> Iterator[tuple[Ranking, str, str, int, Cell]]:
        """With each one's table, method, held-out domain and seed."""
        for table in self.rankings:
            suffix = f" [{table.record.title}]" if len(self.rankings) > 1 else ""
            for row, domain in product(table.rows, table.domains):
                for seed, cell in sorted(row.cells.get(domain, {}).items()):
                    yield table, row.label + suffix, domain, seed, cell

    def grids(self) -> list[Grid]:
        """Every table of the report."""
        return [grid for table in self.rankings for grid in _grids_of(table)]

    def omissions(self) -> list[str]:
        """A sentence for each method left out, and for each cause of failure."""
        causes = map_reduce(self.failures, self.failures.get)
        return [f"Left out {name}: {reason}" for name, reason in self.left_out.items()] + [
            f"No result from {listing(names)}: {cause}" for cause, names in causes.items()
        ]

    def __str__(self) -> str:
        grids = [grid for table in self.rankings for grid in _chief_grids(table)]
        parts = [render(grids), *("\n".join(map(wrap, lines)) for lines in self._ending())]
        command = "" if self.verdict.is_weak else f"\n  {self.next_command}"
        return "\n\n".join(filter(None, parts)) + command

    __repr__ = __str__

    def _repr_html_(self) -> str:
        grids = [grid for table in self.rankings for grid in _chief_grids(table)]
        lines = [line for paragraph in self._ending() for line in paragraph]
        lines += [] if self.verdict.is_weak else [self.next_command]
        lines += [f"The whole report is {self.folder / 'report.html'}"] if self.folder else []
        return notebook.fragment(*grids, *lines)

    def _ending(self) -> list[list[str]]:
        """Paragraphs: what was left out, the method to use, its verdict, and the next step."""
        ranking, verdict = self.leading, self.verdict
        which = [f"The best table is that of {ranking.record.title}."] * (len(self.rankings) > 1)
        step = [f"Next, train {self.best} on all sites:"]
        if verdict.is_weak:
            step = ["What to try:", *(f"- {advice}" for advice in advice_of(ranking))]
        contest = [*which, *contest_of(ranking)[:1]]
        referred = [each.outcome() for each in [Referrals.of(ranking)] if each]
        return [self.omissions(), contest, [verdict.headline], [*verdict.details, *referred], step]


def _grids_of(ranking: Ranking) -> list[Grid]:
    optional = Referrals.of(ranking), Adapting.shown_for(ranking)
    return [
        *(*method_grids(ranking), metric_grid(ranking), site_grid(ranking)),
        *filter(None, [class_grid(ranking)]),
        *subgroup_grids(ranking),
        *(each.grid() for each in optional if each),
    ]


def _chief_grids(ranking: Ranking) -> list[Grid]:
    """For a terminal: the methods' scores, and what the user asked for with a flag."""
    adapting = Adapting.shown_for(ranking)
    return [
        *method_grids(ranking),
        *([metric_grid(ranking)] if ranking.best.extras() else []),
        *(
            [site_grid(ranking)]
            if ranking.point.positive is not None or ranking.target.name != "class"
            else []
        ),
        *subgroup_grids(ranking),
        *([adapting.grid()] if adapting else []),
    ]


def summarize(
    runs: Sequence[StoredRun],
    *,
    left_out: dict[str, str] | None = None,
    failures: dict[str, str] | None = None,
    options: ReportOptions | None = None,
) -> Comparison:
    """Compare the runs that have finished and held a domain out."""
    finished = [run for run in runs if run.finished and not run.damaged_file]
    failures = damage_in(runs) | (failures or {})
    options = options or ReportOptions()
    rankings = rankings_of(finished, options)
    comparison = Comparison(finished, rankings, left_out or {}, failures, options)
    if not comparison.rankings:
        problem = "No finished run held a domain out, so there is nothing to compare."
        way_out = comparison.omissions() or ["Run `unseen compare`, or `unseen train --holdout`."]
        raise UserError("\n".join([problem, *way_out]))
    return comparison
