"""What leaving the doubtful images to a person gave at each held-out site."""

from dataclasses import dataclass

import numpy as np

from unseen.report.charts import Chart, Colours, referral_chart
from unseen.report.ranking import Ranking
from unseen.report.scores import Cell, shown
from unseen.stats.curves import referral_curve
from unseen.stats.estimates import mean_of
from unseen.stats.intervals import Interval, interval_of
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
        rows = []
        for name, cells in parts:
            *shares, error = _outcome(cells)
            rows.append([name, *map(percent, shares), shown(error)])
        note = (
            f"The threshold was set at the training sites, for {100 * self.max_error:g}% errors "
            "among the answers. That is an aim, not a guarantee."
        )
        header = ["Site", "Error on all", "Referred", "Unfamiliar", "Error among answers"]
        return Grid("With doubtful images referred to a person (%)", header, rows, [note])

    def outcome(self) -> str:
        """The table's last row, and the sites at which the aim was missed."""
        before, referred, _, after = _outcome(list(self.cells.values()))
        aim = f"{100 * self.max_error:g}%"
        if after is None:
            return f"To keep its errors under {aim}, it referred every image to a person."
        sentence = (
            f"It referred {percent(referred)}% of the images to a person. Errors were "
            f"{percent(after.mean)}% among the rest, against {percent(before)}% on all images."
        )
        errors = {site: _outcome([cell])[-1] for site, cell in self.cells.items()}
        over = {site: e.mean for site, e in errors.items() if e and e.mean > self.max_error}
        worst = (
            f"{site} ({percent(over[site])}%)" for site in sorted(over, key=lambda s: -over[s])
        )
        return sentence + f" It missed its aim of {aim} at {listing(worst, 3)}." * bool(over)


def _outcome(cells: list[Cell]) -> tuple[float, float, float, Interval | None]:
    """The shares that are wrong, referred and unfamiliar, and the error among the answers."""
    answers = Answers.joined([cell.answers for cell in cells])
    refer, unfamiliar = (
        np.concatenate([cell.stored(key) for cell in cells]) for key in ("refer", "unfamiliar")
    )
    kept = answers[~refer]
    error = interval_of(mean_of(~kept.correct, kept.groups)) if len(kept) else None
    return np.mean(~answers.correct), refer.mean(), unfamiliar.mean(), error
