"""`compare --adapt`: adapting each finished run to its held-out site, as a user would."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.deep.training.examples import recode
from unseen.deep.training.rebuild import reopen
from unseen.deep.training.source_statistics import features_and_logits, source_statistics
from unseen.linear.calibration import Calibration
from unseen.linear.operating_point import OperatingPoint
from unseen.model.adaptation.refit import (
    FEWEST_LABELLED,
    FEWEST_UNLABELLED,
    MOST_LABELLED,
    MOST_UNLABELLED,
    Labels,
)
from unseen.model.adaptation.rule import Points
from unseen.model.adaptation.statistics import Statistics
from unseen.model.adaptation.without_labels import fit_without_labels
from unseen.report.ranking import Ranking
from unseen.runs.adapted_scores import AdaptedScores, Draws
from unseen.runs.stored import StoredRun
from unseen.stats.metrics import AUROC, METRICS, Answers, Metric, units_of
from unseen.support.errors import UserError
from unseen.support.progress import progress

DRAWS = 20
_CURVE = (5, 10, 20, 50, 100, 200, 500, 1000)
_FEWEST_SCORED = 10
_MOST_IMAGES = 2 * MOST_LABELLED


def checked_counts(asked: int | Iterable[int] | None) -> list[int]:
    """The numbers of labels asked for, with the usual smaller ones, which make a curve."""
    counts = [] if asked is None else list(asked) if isinstance(asked, Iterable) else [asked]
    for count in counts:
        if count not in (0, *range(FEWEST_LABELLED, MOST_LABELLED + 1)):
            raise UserError(
                f"--adapt takes from {FEWEST_LABELLED} to {MOST_LABELLED:,} labels, or 0 for "
                f"unlabelled images, not {count!r}."
            )
    return sorted({*map(int, counts), *(n for n in _CURVE if n < max(counts, default=0))})


@dataclass(frozen=True)
class HeldOutSite:
    statistics: Statistics
    calibration: Calibration
    points: Points
    labels: np.ndarray
    """As the model numbers its classes. Those that it lacks follow."""
    units: np.ndarray

    def before(self, scored: np.ndarray) -> Answers:
        return self._answers(self.calibration, self.points.logits[scored], scored)

    def after_unlabelled(self, given: np.ndarray, scored: np.ndarray) -> Answers:
        rule, _ = fit_without_labels(self.statistics, self.points[given])
        return self._answers(self.calibration, rule(self.points[scored]), scored)

    def after_labels(self, given: np.ndarray, scored: np.ndarray, calibrated: bool) -> Answers:
        classes = np.union1d(np.arange(self.statistics.classes), self.labels[given])
        truth = torch.from_numpy(classes.searchsorted(self.labels[given]))
        groups, no_others = torch.from_numpy(self.units[given]), self.points[given[:0]]
        labels = Labels(self.statistics, self.points[given], truth, groups, len(classes), no_others)
        point = self.calibration.point if len(classes) == 2 else OperatingPoint()
        if point.rate and point.kept_class not in truth:
            return self.before(scored)  # `adapt` refuses these labels
        calibration = Calibration()  # without a threshold, a fitted one would change no label
        if point.rate or calibrated:
            calibration = labels.calibration(labels.cross_validated(), point)
        found = self._answers(calibration, labels.rule()(self.points[scored]), scored)
        chances = np.zeros((len(scored), classes.max() + 1))
        chances[:, classes] = found.probabilities
        return replace(found, predicted=classes[found.predicted], probabilities=chances)

    def _answers(self, calibration: Calibration, logits: torch.Tensor, rows: np.ndarray) -> Answers:
        chances = calibration.probabilities(logits)
        return Answers(self.labels[rows], calibration.decide(chances), self.units[rows], chances)


def rehearse(data: Dataset, ranking: Ranking, counts: Sequence[int], device: str) -> None:
    """For the recommended method's first seed. It adds a file to those runs, and changes none."""
    best, metric = ranking.best, ranking.metric
    by_run = map_reduce(best.cells, lambda domain: best.first(domain).run)
    with progress("Rehearsing adapt", len(best.cells)) as advance:
        for run, domains in by_run.items():
            scores = AdaptedScores.load(run.folder)
            missing = {d: _missing(scores.sites.get(d, {}), counts, metric) for d in domains}
            if any(missing.values()):
                for domain, site in held_out_sites(data, run, device):
                    found = {n: _draws(site, n, metric) for n in missing.get(domain, ())}
                    scores.sites[domain] = scores.sites.get(domain, {}) | found
                scores.save(run.folder)
            advance(len(domains))


def held_out_sites(data: Dataset, run: StoredRun, device: str) -> Iterator[tuple[str, HeldOutSite]]:
    built, calibration = reopen(run, data, device), Calibration.load(run.folder)
    statistics = Statistics.load(run.folder) or source_statistics(built)
    names = list(dict.fromkeys([*built.task.classes, *data.classes]))
    for domain in run.outcome.domains:
        rows = built.split.test[data.domain.codes[built.split.test] == data.domain_index(domain)]
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_IMAGES])
        features, logits = features_and_logits(built, rows)
        points, labels = (
            Points(statistics.whiten(features), logits),
            recode(data.label, rows, names),
        )
        units = units_of(rows if data.group is None else data.group.codes[rows], rows)
        yield domain, HeldOutSite(statistics, calibration, points, labels, units)


def draw(
    units: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` images to give, from about half of the groups; and all of the other groups'."""
    _, codes, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    enough = sizes[order].cumsum().searchsorted(max(count, len(units) // 2)) + 1
    offered = np.isin(codes, order[: min(enough, len(order) - 1)])
    given = random.permutation(np.flatnonzero(offered))[:count]
    return given, np.flatnonzero(~np.isin(codes, codes[given]))


def _missing(done: dict[int, Draws | None], counts: Sequence[int], metric: Metric) -> list[int]:
    return [n for n in counts if n not in done or ((d := done[n]) and metric.name not in d.after)]


def _draws(site: HeldOutSite, count: int, ranked_by: Metric) -> Draws | None:
    wanted = count or min(len(site.labels) // 2, MOST_UNLABELLED)
    pairs = []
    for number in range(DRAWS):
        given, scored = draw(site.units, wanted, np.random.default_rng([count, number]))
        if len(given) < (count or FEWEST_UNLABELLED) or len(scored) < _FEWEST_SCORED:
            continue
        if count:
            adapted = site.after_labels(given, scored, calibrated=ranked_by is AUROC)
        else:
            adapted = site.after_unlabelled(given, scored)
        pairs.append((site.before(scored), adapted))
    if len(pairs) < DRAWS // 2:
        return None
    metrics = [each for each in METRICS.values() if each is not AUROC or each is ranked_by]
    before, after = (
        {m.name: [s.value for each in side if (s := m.where_telling(each))] for m in metrics}
        for side in zip(*pairs, strict=True)
    )
    return Draws(before=before, after=after, one_group=bool(site.units.min() < 0))
