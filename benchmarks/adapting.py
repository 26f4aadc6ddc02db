"""What adapting gains on every data set in a folder, with each site held out in turn.

    python benchmarks/adapting.py DATA --table sample.csv --group-column group --out runs/adapting

It rehearses as `compare --adapt` does, and also with images that are mostly or wholly of one class.
It prints Markdown tables of balanced accuracy, and of the rates that a threshold reached. With
`--hold-out` it also chooses the constants for each data set from a grid, on the other data sets.
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import unseen
from unseen.linear.adapting.labelled import LabelledPrior
from unseen.linear.adapting.unlabelled import UnlabelledPrior
from unseen.linear.operating_point import OperatingPoint
from unseen.stats.metrics import Answers
from unseen.study.rehearse_adapting import DRAWS, HeldOutSite, draw, held_out_sites
from unseen.support.tables import EMPTY, Grid, markdown

LABELLED_GRID = [
    LabelledPrior(*each) for each in itertools.product((0.5, 1, 2), (0.5, 1, 2), (2.5, 5, 10))
]
UNLABELLED_GRID = [
    UnlabelledPrior(*each) for each in itertools.product((1, 3), (0.1, 0.2), (20, 50))
]
FEWEST_SKEWED = 5
"""Fewer than `adapt` takes, or a site of 8 images a class could not be tried."""
FEWEST_SCORED = 10
Sites = dict[str, list[HeldOutSite]]
"""By data set."""


@dataclass(frozen=True)
class Trial:
    name: str
    labels: int = 0
    dominant: float | None = None
    """The share of the given images that are of one class. None for the site's own mix."""

    def draws(self, site: HeldOutSite) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows to give and rows to score. Each class dominates in turn."""
        classes = np.unique(site.labels)
        for number in range(-(-DRAWS // len(classes)) * len(classes)):
            random = np.random.default_rng([self.labels, number])
            if self.dominant is None:
                given, scored = draw(site.units, self.labels or len(site.labels) // 2, random)
            else:
                order = random.permutation(len(site.labels))
                is_dominant = site.labels[order] == classes[number % len(classes)]
                count = min(is_dominant.sum() * 2 // 3, round(self.labels * self.dominant) or 10**9)
                others = order[~is_dominant][: round(count * (1 - self.dominant) / self.dominant)]
                given = np.concatenate([order[is_dominant][:count], others])
                scored = np.flatnonzero(~np.isin(site.units, site.units[given]))
            if len(given) >= FEWEST_SKEWED and len(scored) >= FEWEST_SCORED:
                yield given, scored

    def gain(self, sites: Sequence[HeldOutSite], prior: Any = None) -> float:
        def at(site: HeldOutSite) -> Iterator[float]:
            adapted = site.after_labels if self.labels else site.after_unlabelled
            for given, scored in self.draws(site):
                yield score(adapted(given, scored, prior=prior)) - score(site.before(scored))

        means = [fmean(gains) for site in sites if (gains := list(at(site)))]
        return fmean(means) if means else np.nan


TWENTY = Trial("20 labels", 20)
UNLABELLED = [
    Trial("Unlabelled"),
    Trial("Unlabelled, 80% in one class", 0, 0.8),
    Trial("Unlabelled, all in one class", 0, 1),
]
TRIALS = [
    Trial("5 labels", 5),
    TWENTY,
    Trial("50 labels", 50),
    Trial("20 labels, 80% in one class", 20, 0.8),
    *UNLABELLED,
]


def recalls(answers: Answers) -> list[float]:
    return [answers.correct[answers.labels == each].mean() for each in np.unique(answers.labels)]


def score(answers: Answers) -> float:
    return 100 * fmean(recalls(answers))


def held_out_gains(
    sites: Sites, trials: Sequence[Trial], grid: Sequence[Any], allowed_loss: float
) -> dict[str, np.ndarray]:
    """Each data set's gains, with the constants that did best on the other data sets.

    Best is the highest mean gain, less every loss beyond half of `allowed_loss`.
    """
    gains = np.array([[[t.gain(each, p) for each in sites.values()] for t in trials] for p in grid])
    chosen = []
    for held in range(len(sites)):
        others = np.delete(gains, held, axis=2)
        merit = others.mean((1, 2)) + np.minimum(others + allowed_loss / 2, 0).sum((1, 2))
        chosen.append(gains[merit.argmax(), :, held])
    return dict(zip((trial.name for trial in trials), np.transpose(chosen), strict=True))


def threshold_rates(sites: Sequence[HeldOutSite]) -> list[float]:
    """For sensitivity 90% from 20 labels: its mean, its 5th percentile, and mean specificity."""
    rates = []
    for site, positive in itertools.product(sites, (0, 1)):
        aimed = replace(site, calibration=site.calibration.at(OperatingPoint(positive, None, 0.9)))
        for given, scored in TWENTY.draws(site):
            if len(found := recalls(aimed.after_labels(given, scored))) == 2:
                rates.append(100 * np.array([found[positive], found[1 - positive]]))
    sensitivity, specificity = np.transpose(rates)
    return [sensitivity.mean(), np.quantile(sensitivity, 0.05), specificity.mean()]


def table(title: str, names: Sequence[str], rows: dict[str, Any]) -> str:
    cells = [
        [name, *(EMPTY if np.isnan(x) else f"{x:.1f}" for x in [*row, np.mean(row)])]
        for name, row in rows.items()
    ]
    return markdown(Grid(title, ["", *names, "Mean"], cells))


def report(sites: Sites, hold_out: bool) -> None:
    def unadapted(site: HeldOutSite) -> float:
        return score(site.before(np.arange(len(site.labels))))

    rows = {"Not adapted": [fmean(map(unadapted, each)) for each in sites.values()]}
    rows |= {trial.name: [trial.gain(each) for each in sites.values()] for trial in TRIALS}
    print(table("Balanced accuracy (%), and gains in points", list(sites), rows))
    if binary := {name: each for name, each in sites.items() if each[0].statistics.classes == 2}:
        rates = np.transpose([threshold_rates(each) for each in binary.values()])
        names = "Sensitivity", "Sensitivity, worst 1 draw in 20", "Specificity"
        title = "Aiming at sensitivity 90% with 20 labels"
        print(table(title, list(binary), dict(zip(names, rates, strict=True))))
    if hold_out:
        gains = held_out_gains(sites, [TWENTY], LABELLED_GRID, 1.5)
        gains |= held_out_gains(sites, UNLABELLED, UNLABELLED_GRID, 1)
        print(table("Gains with constants chosen on the other data sets", list(sites), gains))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of data sets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--table", default="", help="the file to read in each data set's folder")
    parser.add_argument("--group-column")
    parser.add_argument("--hold-out", action="store_true")
    asked = parser.parse_args(arguments)

    sites = {}
    for folder in sorted(folder for folder in asked.data.iterdir() if folder.is_dir()):
        data = unseen.load_data(folder / asked.table, group_column=asked.group_column)
        runs = unseen.compare(data, out=asked.out / folder.name, methods="auto", seeds=1).runs
        sites[folder.name] = [site for run in runs for _, site in held_out_sites(data, run, "auto")]
    report(sites, asked.hold_out)


if __name__ == "__main__":
    main()
