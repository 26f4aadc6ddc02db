"""What adapting gains, with each site held out in turn.

    python benchmarks/adapting.py SUITE/*/sample.csv --group-column group [--hold-out]

It rehearses as `compare --adapt` does, and also with images that are mostly or wholly of one class.
With `--hold-out` it also chooses each data set's constants from a grid, on the other data sets.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

import numpy as np
from held_out import Fold, folds_of, parser_for, show

from unseen.linear.adapting.labelled import LabelledPrior
from unseen.linear.adapting.site import SiteImages
from unseen.linear.adapting.unlabelled import UnlabelledPrior
from unseen.linear.operating_point import OperatingPoint
from unseen.stats.metrics import Answers
from unseen.study.rehearse_adapting import HeldOutSite, draw

LABELLED_GRID = [LabelledPrior(*each) for each in itertools.product((3, 5, 10), (2.5, 5, 10))]
UNLABELLED_GRID = [
    UnlabelledPrior(*each) for each in itertools.product((0.2, 0.3, 0.45, 0.6), (1, 3), (0.05, 0.1))
]
FEWEST_SKEWED = 5
"""Fewer than `adapt` takes, or a site of 8 images a class could not be tried."""
FEWEST_SCORED = 10
Sites = dict[str, list[HeldOutSite]]


@dataclass(frozen=True)
class Trial:
    name: str
    labels: int = 0
    dominant: float | None = None
    """The share of the given images that are of one class. None for the site's own mix."""
    draws_of_a_site: int = 20

    def draws(self, site: HeldOutSite) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows to give and rows to score. Each class dominates in turn."""
        classes = np.unique(site.labels)
        for number in range(-(-self.draws_of_a_site // len(classes)) * len(classes)):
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
            for given, scored, before in self._scored_draws(site):
                yield score(adapted(given, scored, prior=prior)) - before

        means = [fmean(gains) for site in sites if (gains := list(at(site)))]
        return fmean(means) if means else np.nan

    @cache  # noqa: B019 (the trials last as long as the program)
    def _scored_draws(self, site: HeldOutSite) -> list[tuple[np.ndarray, np.ndarray, float]]:
        return [(given, scored, score(site.before(scored))) for given, scored in self.draws(site)]


TWENTY = Trial("20 labels", 20, draws_of_a_site=50)
LABELLED = [Trial("5 labels", 5), TWENTY, Trial("50 labels", 50), Trial("20, skewed", 20, 0.8)]
UNLABELLED = [
    Trial("Unlabelled", 0, None, 10),
    Trial("Skewed", 0, 0.8, 10),
    Trial("One class", 0, 1, 10),
]


def site_of(fold: Fold) -> HeldOutSite:
    """The fits use only products of whitened features, so fewer coordinates do as well."""
    rows = np.flatnonzero(fold.is_held_out)
    labels = np.array([fold.model.classes.index(name) for name in fold.data.label.text(rows)])
    site = HeldOutSite.of(fold.model, fold.readout(rows), labels, fold.groups[rows])
    means, images = site.statistics.means, site.images
    basis = np.linalg.qr(np.vstack([means, images.whitened]).T)[0]
    statistics = replace(site.statistics, means=means @ basis)
    return replace(
        site, statistics=statistics, images=SiteImages(images.whitened @ basis, images.logits)
    )


def recalls(answers: Answers) -> np.ndarray:
    counts = np.bincount(answers.labels)
    return 100 * np.bincount(answers.labels, answers.correct)[counts > 0] / counts[counts > 0]


def score(answers: Answers) -> float:
    return recalls(answers).mean()


def held_out_gains(
    sites: Sites, trials: Sequence[Trial], grid: Sequence[Any], allowed_loss: float
) -> np.ndarray:
    """Each data set's gains, with the constants that did best on the other data sets.

    Best is the highest mean gain, less every loss beyond half of `allowed_loss`.
    """
    gains = np.array([[[t.gain(each, p) for t in trials] for each in sites.values()] for p in grid])

    def best(gains: np.ndarray) -> int:
        return (gains.mean((1, 2)) + np.minimum(gains + allowed_loss / 2, 0).sum((1, 2))).argmax()

    print(f"Best on all the data sets: {grid[best(gains)]}\n")
    return np.array([gains[best(np.delete(gains, held, 1)), held] for held in range(len(sites))])


def threshold_rates(sites: Sequence[HeldOutSite]) -> list[float]:
    """With each class in turn as the positive one."""
    before, after = [], []
    for site, positive in itertools.product(sites, (0, 1)):
        aimed = replace(site, calibration=site.calibration.at(OperatingPoint(positive, None, 0.9)))
        for given, scored in replace(TWENTY, draws_of_a_site=10).draws(site):
            before.append(recalls(aimed.before(scored))[[positive, 1 - positive]])
            after.append(recalls(aimed.after_labels(given, scored))[[positive, 1 - positive]])
    return [*np.mean(before, 0), *np.mean(after, 0), np.quantile(after, 0.1, axis=0)[0]]


def report(folds: dict[str, list[Fold]], hold_out: bool) -> None:
    sites = {name: list(map(site_of, each)) for name, each in folds.items()}
    trials = [*LABELLED, *UNLABELLED]
    rows = {
        name: [
            fmean(score(site.before(np.arange(len(site.labels)))) for site in each),
            *(trial.gain(each) for trial in trials),
        ]
        for name, each in sites.items()
    }
    header = ["Not adapted", *(trial.name for trial in trials)]
    show("Balanced accuracy (%), and gains in points", header, rows)
    if binary := {name: each for name, each in sites.items() if each[0].statistics.classes == 2}:
        header = ["Sensitivity before", "Specificity before", "Sensitivity", "Specificity"]
        rows = {name: threshold_rates(each) for name, each in binary.items()}
        show("Aiming at sensitivity 90% with 20 labels", [*header, "Worst tenth"], rows)
    if hold_out:
        labelled = held_out_gains(sites, [TWENTY], LABELLED_GRID, 1.5)
        gains = np.hstack([labelled, held_out_gains(sites, UNLABELLED, UNLABELLED_GRID, 1)])
        header = [trial.name for trial in (TWENTY, *UNLABELLED)]
        rows = dict(zip(sites, gains, strict=True))
        show("Gains with constants chosen on the other data sets", header, rows)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--hold-out", action="store_true")
    asked = parser.parse_args()
    report(folds_of(asked), asked.hold_out)
