"""`compare --adapt`: adapting each finished run to its held-out site, as a user would."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.linear.adapting.decision import calibration_at_site
from unseen.linear.adapting.labelled import LabelledPrior, cross_validated, fit_with_labels
from unseen.linear.adapting.site import (
    FEWEST_LABELLED,
    FEWEST_UNLABELLED,
    MOST_LABELLED,
    MOST_UNLABELLED,
    SiteImages,
    are_most,
    is_another_kind,
)
from unseen.linear.adapting.unlabelled import UnlabelledPrior, fit_without_labels
from unseen.linear.calibration import Calibration
from unseen.linear.statistics import SourceStatistics
from unseen.model.folder import open_model
from unseen.model.model import Model
from unseen.model.readout import Readout
from unseen.runs.adapted_scores import FORMAT, AdaptedScores, Draws
from unseen.runs.stored import StoredRun
from unseen.stats.metrics import AUROC, METRICS, Answers, Metric, units_of
from unseen.support.errors import UserError
from unseen.support.progress import log, progress

if TYPE_CHECKING:
    from unseen.report.ranking import Ranking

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


@dataclass(frozen=True, eq=False)
class HeldOutSite:
    """`given` are the rows to adapt on, and `scored` those to answer."""

    statistics: SourceStatistics
    calibration: Calibration
    images: SiteImages
    unfamiliar: np.ndarray
    labels: np.ndarray
    """As the model numbers its classes. Those that it lacks follow."""
    units: np.ndarray
    is_refused: bool = False
    """Whether `adapt` would take its unlabelled images for another kind of image."""

    @classmethod
    def of(cls, model: Model, found: Readout, labels: np.ndarray, groups: np.ndarray) -> Self:
        assert model.statistics is not None
        images = SiteImages(model.statistics.whiten(found.features), found.logits)
        unfamiliar, units = model.decide(found).unfamiliar, units_of(groups, np.arange(len(groups)))
        is_refused = is_another_kind(model.statistics, found.features, unfamiliar)
        calibration = model.rule.calibration
        return cls(model.statistics, calibration, images, unfamiliar, labels, units, is_refused)

    def before(self, scored: np.ndarray) -> Answers:
        return self._answers(self.calibration, self.images.logits[scored], scored)

    def after_unlabelled(
        self, given: np.ndarray, scored: np.ndarray, prior: UnlabelledPrior | None = None
    ) -> Answers:
        if self.is_refused:
            return self.before(scored)
        unfamiliar = self.unfamiliar[given]
        familiar = self.images[given if are_most(unfamiliar) else given[~unfamiliar]]
        logits = self.images[scored].corrected(fit_without_labels(self.statistics, familiar, prior))
        return self._answers(self.calibration, logits, scored)

    def after_labels(
        self,
        given: np.ndarray,
        scored: np.ndarray,
        calibrated: bool = False,
        prior: LabelledPrior | None = None,
    ) -> Answers:
        """Without a threshold, calibrating changes no label, so it is done only if `calibrated`."""
        statistics, images = self.statistics, self.images[given]
        classes = np.union1d(np.arange(statistics.classes), self.labels[given])
        labels, calibration = classes.searchsorted(self.labels[given]), self.calibration
        if len(classes) > statistics.classes:
            calibration = Calibration(0, calibration.temperature)
        if calibration.point.rate or calibrated:
            units = units_of(self.units[given], given)
            logits = cross_validated(statistics, images, labels, units, len(classes))
            calibration = calibration_at_site(calibration, logits, labels)
        fit = fit_with_labels(statistics, images, labels, len(classes), prior)
        found = self._answers(calibration, self.images[scored].corrected(fit.correction), scored)
        chances = np.zeros((len(scored), classes.max() + 1))
        chances[:, classes] = found.probabilities
        return replace(found, predicted=classes[found.predicted], probabilities=chances)

    def _answers(self, calibration: Calibration, logits: np.ndarray, rows: np.ndarray) -> Answers:
        chances = calibration.probabilities(logits)
        return Answers(self.labels[rows], calibration.decide(chances), self.units[rows], chances)


def rehearse(data: Dataset, ranking: "Ranking", counts: Sequence[int], device: str) -> None:
    """For the recommended method's first seed. It adds a file to those runs, and changes none."""
    best, metric = ranking.best, ranking.metric
    by_run = map_reduce(best.cells, lambda domain: best.first(domain).run)
    with progress("Rehearsing adapt", len(best.cells)) as advance:
        for run, domains in by_run.items():
            scores = AdaptedScores.load(run.folder)
            scores = scores if scores.format == FORMAT else AdaptedScores()
            missing = {d: _missing(scores.sites.get(d, {}), counts, metric) for d in domains}
            if any(missing.values()):
                for domain, site in held_out_sites(data, run, device):
                    found = {n: _draws(site, n, metric) for n in missing.get(domain, ())}
                    scores.sites[domain] = scores.sites.get(domain, {}) | found
                scores.save(run.folder)
            advance(len(domains))


def held_out_sites(data: Dataset, run: StoredRun, device: str) -> Iterator[tuple[str, HeldOutSite]]:
    model, heldout = open_model(run.folder, device), run.heldout()
    if heldout is None or model.statistics is None:
        log.warning(
            "%s keeps no statistics for adapting. Compare again in a new folder.", run.folder
        )
        return
    names = list(dict.fromkeys([*model.classes, *heldout.classes.tolist()]))
    codes = np.array([names.index(name) for name in heldout.classes.tolist()])
    for domain in np.unique(heldout.domain):
        members = np.flatnonzero(heldout.domain == domain)
        members = np.sort(np.random.default_rng(0).permutation(members)[:_MOST_IMAGES])
        found = model.read_data(data, rows := heldout.row[members])
        groups = rows if data.group is None else data.group.codes[rows]
        site = HeldOutSite.of(model, found, codes[heldout.label[members]], groups)
        yield str(heldout.domains[domain]), site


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
