"""Everything that some folders hold: comparisons, searches and DomainBed's sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from unseen.domainbed.results_jsonl import TAG, entry_of, find_records, read_entries
from unseen.domainbed.selection import RULES
from unseen.domainbed.tables import Sweep, main_grids, sweep_grids, sweeps_of
from unseen.report.comparison import Comparison, summarize
from unseen.report.files import (
    PAGE,
    SEARCH_PAGE,
    SELECTED,
    require_ours,
    save_csv,
    save_text,
    write_report,
)
from unseen.report.options import ReportOptions
from unseen.report.published import published_name
from unseen.report.tables import main_grid
from unseen.runs.stored import damage_in, find_runs
from unseen.support.errors import UserError, listing, unknown_name
from unseen.support.pages import fill_page
from unseen.support.progress import log
from unseen.support.tables import Grid, render

_COLUMNS = ("selection", "data", "method", "holdout", "trial", "configuration", "step")


@dataclass(frozen=True)
class Findings:
    comparison: Comparison | None
    sweeps: list[Sweep]
    rules: list[str]

    def render(self, form: str = "text", one_table: bool = False) -> str:
        """`one_table` gives only the methods' scores: by site, or else by benchmark."""
        grids = self._sweep_grids()
        if one_table:
            rankings = self.comparison.rankings if self.comparison else []
            grids = [*main_grids(self.sweeps, self.rules[0]), *map(main_grid, rankings)]
        elif self.comparison and form == "text":
            return f"{render(grids)}\n\n{self.comparison}".lstrip()
        elif self.comparison:
            grids = self.comparison.grids() + grids
        return render(list(map(_with_published_names, grids)) if form == "latex" else grids, form)

    def write(self, out: Path) -> Path:
        """Write the files, and return the page to open."""
        require_ours(out)
        if self.sweeps:
            header = (*_COLUMNS, "validation_accuracy", "accuracy", "run")
            save_csv(out / SELECTED, [header, *self._selected()])
            title = "Results under the DomainBed protocol"
            page = fill_page("unseen.report", "tables.html", title=title, grids=self._sweep_grids())
            save_text(out / (SEARCH_PAGE if self.comparison else PAGE), page)
        if self.comparison:
            write_report(self.comparison, out)
        return out / PAGE

    def _sweep_grids(self) -> list[Grid]:
        return sweep_grids(self.sweeps, self.rules)

    def _selected(self) -> list[tuple[object, ...]]:
        return [
            (
                *(rule, sweep.title, sweep.label(row), sweep.domains[target], trial),
                *(pick.configuration, pick.checkpoint.step, pick.validation, pick.accuracy),
                str(pick.checkpoint.folder),
            )
            for rule in self.rules
            for sweep in self.sweeps
            for row in sweep.rows
            for target, trials in sweep.picks(row, rule).items()
            for trial, pick in trials.items()
        ]


def read_findings(
    folders: Sequence[Path],
    selection: Sequence[str] = (),
    *,
    metric: str | None = None,
    positive: str | None = None,
) -> Findings:
    """With a `selection` rule, plain runs are read under the protocol as well."""
    rules = checked_rules(selection)
    for folder in folders:
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Give the --out of an earlier command.")
    runs, foreign = find_runs(folders), find_records(folders)
    if not runs and not foreign:
        raise UserError(
            f"There is no run in {listing(folders)}. Give the --out of compare, train or search, "
            "or the folder of a DomainBed sweep."
        )
    cause = "it has not finished. Run its command again to continue."
    unfinished = {str(run.folder): cause for run in runs if not run.finished} | damage_in(runs)
    scored = [run for run in runs if str(run.folder) not in unfinished and run.record.holdout]
    searched = [run for run in scored if selection or TAG in run.record.tags]
    if unscored := [run.folder for run in searched if not run.record.settings.score_all_domains]:
        raise UserError(
            f"--selection needs every domain's score at every checkpoint, which these runs did "
            f"not log: {listing(unscored)}. Leave it out, or train with `unseen search`."
        )
    sweeps = sweeps_of(chain(map(entry_of, searched), *map(read_entries, foreign)))
    plain = [run for run in scored if run not in searched]
    if plain or not sweeps:
        options = ReportOptions.load(folders).but(metric, positive)
        return Findings(summarize(plain, failures=unfinished, options=options), sweeps, rules)
    if metric not in (None, "accuracy") or positive:
        raise UserError("The protocol's tables hold accuracy. Leave out --metric and --positive.")
    if unfinished:
        log.warning("Left out, as they have not finished or are damaged: %s.", listing(unfinished))
    return Findings(None, sweeps, rules)


def _with_published_names(grid: Grid) -> Grid:
    if grid.rivals == "columns":
        return replace(grid, header=list(map(published_name, grid.header)))
    if grid.header[0] == "Method":
        return replace(grid, rows=[[published_name(label), *rest] for label, *rest in grid.rows])
    return grid


def checked_rules(selection: Sequence[str]) -> list[str]:
    """The rules named, or all three."""
    for rule in selection:
        if rule not in RULES:
            raise unknown_name("selection rule", rule, RULES)
    return list(dict.fromkeys(selection or RULES))
