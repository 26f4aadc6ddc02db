"""What searches and DomainBed's sweeps found, under each selection rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from unseen.domainbed.results_jsonl import entry_of, read_entries
from unseen.domainbed.selection import checked_rules
from unseen.domainbed.tables import Sweep, sweep_grids, sweeps_of
from unseen.report.files import PAGE, SELECTED, save_csv, save_text
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError, listing
from unseen.support.pages import fill_page
from unseen.support.tables import Grid

_COLUMNS = ("selection", "data", "method", "holdout", "trial", "configuration", "step")


@dataclass(frozen=True)
class ProtocolResults:
    sweeps: list[Sweep]
    rules: list[str]

    @classmethod
    def of(
        cls, runs: Sequence[StoredRun], selection: Sequence[str], foreign: Sequence[Path] = ()
    ) -> "ProtocolResults":
        """From finished runs of ours, and from `foreign` files of DomainBed's records."""
        if unscored := [run.folder for run in runs if not run.record.settings.score_all_domains]:
            raise UserError(
                f"--selection needs every domain's score at every checkpoint, which these runs did "
                f"not log: {listing(unscored)}. Leave it out, or train with `unseen search`."
            )
        entries = chain(map(entry_of, runs), *map(read_entries, foreign))
        return cls(sweeps_of(entries), checked_rules(selection))

    def grids(self) -> list[Grid]:
        return sweep_grids(self.sweeps, self.rules)

    def write(self, out: Path, page: str = PAGE) -> None:
        header = (*_COLUMNS, "validation_accuracy", "accuracy", "run")
        save_csv(out / SELECTED, [header, *self._selected()])
        title = "Results under the DomainBed protocol"
        text = fill_page("unseen.report", "tables.html", title=title, grids=self.grids())
        save_text(out / page, text)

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
