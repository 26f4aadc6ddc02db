"""What leaving the doubtful images to a person gave at each held-out site."""

from dataclasses import dataclass

import numpy as np

from unseen.report.charts import Chart, Colours, referral_chart
from unseen.report.ranking import Ranking
from unseen.report.scores import Cell, shown
from unseen.stats.curves import referral_curve
from unseen.stats.estimates import mean_of
from unseen.stats.intervals import interval_of
from unseen.stats.metrics import Answers
from unseen.support.errors import listing
from unseen.support.tables import Grid, percent


@dataclass(frozen=True)
class Referrals:
    """Of the recommended method's first seed."""

    cells: dict[str, Cell]
    max_error: float

    @classmethod
    def of(cls, ranking: Ranking) -> "Referrals | None":
        """None for runs that did not store their referrals."""
        best = ranking.best
        cells = {site: best.first(site) for site in ranking.domains if site in best.cells}
        if any(cell.stored("refer") is None for cell in cells.values()):
            return None
        return cls(cells, best.runs[0].record.settings.max_error)

    def chart(self, colours: Colours) -> Chart:
        curves = {
            site: referral_curve(
                cell.answers.correct, *map(cell.stored, ("margin", "refer", "unfamiliar"))
            )
            for site, cell in self.cells.items()
            if site in colours
        }
        return referral_chart(curves, self.max_error, colours)

    def grid(self) -> Grid:
        parts = [(site, [cell]) for site, cell in self.cells.items()]
        parts += [("All", list(self.cells.values()))] * (len(parts) > 1)
        rows, missed = [], []
        for name, cells in parts:
            answers = Answers.joined([cell.answers for cell in cells])
            refer, unfamiliar = (
                np.concatenate([cell.stored(key) for cell in cells])
                for key in ("refer", "unfamiliar")
            )
            kept = answers[~refer]
            error = interval_of(mean_of(~kept.correct, kept.groups)) if len(kept) else None
            shares = (percent(each.mean()) for each in (~answers.correct, refer, unfamiliar))
            rows.append([name, *shares, shown(error)])
            if error and error.mean > self.max_error and len(cells) == 1:
                missed.append(name)
        outcome = f"It missed that at {listing(missed)}." if missed else "No site exceeded that."
        note = (
            f"The threshold was set at the training sites, for {100 * self.max_error:g}% errors "
            f"among the answers. {outcome} It is an aim, not a guarantee."
        )
        header = ["Site", "Error on all", "Referred", "Unfamiliar", "Error among answers"]
        return Grid(
            "With doubtful images referred to a person (%), first seed", header, rows, [note]
        )
