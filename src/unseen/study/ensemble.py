"""Ensembles of independent runs. Of `sma` runs, this is EoA (Arpit et al., NeurIPS 2022)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from statistics import fmean

import numpy as np
from more_itertools import map_reduce

from unseen.data.dataset import Dataset
from unseen.model.folder import open_model
from unseen.runs.plan import Plan
from unseen.runs.stored import StoredRun, find_runs
from unseen.runs.stored_data import stored_data
from unseen.stats.metrics import Answers, balanced_accuracy
from unseen.support.errors import UserError, listing
from unseen.support.progress import log, progress
from unseen.support.tables import Grid, percent
from unseen.targets import TARGETS


@dataclass(frozen=True)
class EnsembleScore:
    setting: str
    method: str
    holdout: str
    members: int
    member_accuracy: float
    """The mean of the members' own accuracies, on the same images."""
    accuracy: float
    balanced_accuracy: float


def score_ensembles(
    folders: Sequence[Path], source: object = None, device: str = "auto"
) -> list[EnsembleScore]:
    """Average the logits of all runs that share their data, model, method and held-out domain."""
    runs = [run for run in find_runs(folders) if run.finished and run.record.holdout]
    shared = attrgetter("data.fingerprint", "title", "name", "holdout")
    teams = map_reduce(runs, lambda run: shared(run.record))
    if not (ensembles := [team for team in teams.values() if len(team) > 1]):
        raise UserError(
            f"No two finished runs in {listing(folders)} share a method and a held-out domain. "
            "Make some with: unseen compare DATA --methods sma --seeds 3 --out DIR"
        )
    if alone := [team[0].folder for team in teams.values() if len(team) == 1]:
        log.warning("Left out, as no other run is like them: %s.", listing(alone))
    data = None
    scores: list[EnsembleScore] = []
    with progress("Ensembles", len(ensembles)) as advance:
        for team in ensembles:
            if data is None or data.fingerprint != team[0].record.data.fingerprint:
                data = stored_data(team[0], source)
            scores += _score_team(team, data, device)
            advance(1)
    return scores


def ensemble_grids(scores: Sequence[EnsembleScore]) -> list[Grid]:
    tables = map_reduce(scores, lambda score: f"{score.setting}. Ensembles of {score.method} (%)")
    grids = []
    for title, table in tables.items():
        figures = [(s.member_accuracy, s.accuracy, s.balanced_accuracy) for s in table]
        rows = [
            [score.holdout, str(score.members), *map(percent, line)]
            for score, line in zip(table, figures, strict=True)
        ]
        rows.append(["Mean", "", *(percent(fmean(c)) for c in zip(*figures, strict=True))])
        grids.append(Grid(title, ["Held out", "Runs", "Mean run", "Ensemble", "Balanced"], rows))
    return grids


def _score_team(team: Sequence[StoredRun], data: Dataset, device: str) -> Iterator[EnsembleScore]:
    record, classes = team[0].record, team[0].outcome.classes
    TARGETS[data.target].require_plain_classes("ensemble")
    if odd := [run.folder for run in team if run.outcome.classes != classes]:
        raise UserError(
            f"{listing(odd)} trained on other classes than {team[0].folder}, "
            "so their logits cannot be averaged. Leave them out."
        )
    in_data = np.array([data.classes.index(name) for name in classes])
    members: dict[str, list[np.ndarray]] = {domain: [] for domain in record.holdout}
    for run in team:
        model, split = (
            open_model(run.folder, device),
            run.split() or Plan.of(run.record).split(data),
        )
        # Trials split the held-out domain differently, and none trains on any of it.
        scored = np.union1d(split.test, split.extra.get("out", split.test))
        rows = {domain: scored[data.domain.text(scored) == domain] for domain in members}
        for domain, logits in members.items():
            logits.append(model.read_data(data, rows[domain]).logits)
    for domain, logits in members.items():
        labels = data.label.codes[rows[domain]]
        alone, together = in_data[np.argmax(logits, 2)], in_data[np.sum(logits, 0).argmax(1)]
        accuracies = float(np.mean(alone == labels)), float(np.mean(together == labels))
        balanced = balanced_accuracy(Answers(labels, together, rows[domain])).value
        yield EnsembleScore(record.title, record.method, domain, len(team), *accuracies, balanced)
