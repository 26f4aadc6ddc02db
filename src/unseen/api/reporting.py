"""`unseen report`: the tables of whatever some folders hold, be it comparisons or searches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unseen.domainbed.results import ProtocolResults
from unseen.domainbed.results_jsonl import TAG, find_records
from unseen.domainbed.selection import checked_rules
from unseen.domainbed.tables import main_grids
from unseen.report.comparison import Comparison, summarize
from unseen.report.files import PAGE, SEARCH_PAGE, require_ours, write_report
from unseen.report.options import ReportOptions
from unseen.report.published import published_name
from unseen.report.tables import main_grid
from unseen.runs.stored import damage_in, find_runs
from unseen.support.errors import UserError, listing
from unseen.support.progress import log
from unseen.support.tables import Grid, render


@dataclass(frozen=True)
class Findings:
    comparison: Comparison | None
    searches: ProtocolResults

    def render(self, form: str = "text", one_table: bool = False) -> str:
        """`one_table` gives only the methods' scores: by site, or else by benchmark."""
        searches, grids = self.searches, self.searches.grids()
        if one_table:
            rankings = self.comparison.rankings if self.comparison else []
            grids = [*main_grids(searches.sweeps, searches.rules[0]), *map(main_grid, rankings)]
        elif self.comparison and form == "text":
            return f"{render(grids)}\n\n{self.comparison}".lstrip()
        elif self.comparison:
            grids = self.comparison.grids() + grids
        return render(list(map(_with_published_names, grids)) if form == "latex" else grids, form)

    def write(self, out: Path) -> Path:
        """Write the files, and return the page to open."""
        require_ours(out)
        if self.searches.sweeps:
            self.searches.write(out, SEARCH_PAGE if self.comparison else PAGE)
        if self.comparison:
            write_report(self.comparison, out)
        return out / PAGE


def read_findings(
    folders: Sequence[Path],
    selection: Sequence[str] = (),
    *,
    metric: str | None = None,
    positive: str | None = None,
) -> Findings:
    """With a `selection` rule, plain runs are read under the DomainBed protocol as well."""
    checked_rules(selection)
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
    plain = [run for run in scored if not selection and TAG not in run.record.tags]
    searches = ProtocolResults.of(searched, selection, foreign)
    if plain or not searches.sweeps:
        options = ReportOptions.load(folders).but(metric, positive)
        return Findings(summarize(plain, failures=unfinished, options=options), searches)
    if metric not in (None, "accuracy") or positive:
        raise UserError("The protocol's tables hold accuracy. Leave out --metric and --positive.")
    if unfinished:
        log.warning("Left out, as they have not finished or are damaged: %s.", listing(unfinished))
    return Findings(None, searches)


def _with_published_names(grid: Grid) -> Grid:
    if grid.rivals == "columns":
        return replace(grid, header=list(map(published_name, grid.header)))
    if grid.header[0] == "Method":
        return replace(grid, rows=[[published_name(label), *rest] for label, *rest in grid.rows])
    return grid
