"""Ensembles of independent runs. Of `sma` runs, this is EoA (Arpit et al., NeurIPS 2022)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unseen.data.dataset import Dataset
from unseen.report.ranking import title_of
from unseen.report.scores import mean_of
from unseen.runs.stored import StoredRun, find_runs
from unseen.support.errors import UserError, listing
from unseen.support.progress import log, progress
from unseen.support.tables import Grid, percent
from unseen.training.heldout import balanced_accuracy
from unseen.training.rebuild import reopen, stored_data
from unseen.training.scoring import outputs_for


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
    teams: dict[tuple[object, ...], list[StoredRun]] = {}
    for run in find_runs(folders):
        if run.finished and (record := run.record).holdout:
            key = (record.data.fingerprint, title_of(record), record.name, record.holdout)
            teams.setdefault(key, []).append(run)
    if not any(len(team) > 1 for team in teams.values()):
        raise UserError(
            f"No two finished runs in {listing(folders)} share a method and a held-out domain. "
            "Make some with: unseen compare DATA --methods sma --seeds 3 --out DIR"
        )
    if alone := [team[0].folder for team in teams.values() if len(team) == 1]:
        log.warning("Left out, as no other run is like them: %s.", listing(alone))
    data, scores = None, []
    with progress("Ensembles", len(teams)) as advance:
        for team in teams.values():
            if len(team) > 1:
                if data is None or data.fingerprint != team[0].record.data.fingerprint:
                    data = stored_data(team[0], source)
                scores += _score_team(team, data, device)
            advance(1)
    return scores


def ensemble_grids(scores: Sequence[EnsembleScore]) -> list[Grid]:
    tables: dict[str, list[EnsembleScore]] = {}
    for score in scores:
        tables.setdefault(f"{score.setting}. Ensembles of {score.method} (%)", []).append(score)
    grids = []
    for title, table in tables.items():
        figures = [(s.member_accuracy, s.accuracy, s.balanced_accuracy) for s in table]
        rows = [
            [score.holdout, str(score.members), *map(percent, line)]
            for score, line in zip(table, figures, strict=True)
        ]
        rows.append(["Mean", "", *(percent(mean_of(c)) for c in zip(*figures, strict=True))])
        grids.append(Grid(title, ["Held out", "Runs", "Mean run", "Ensemble", "Balanced"], rows))
    return grids


def _score_team(team: Sequence[StoredRun], data: Dataset, device: str) -> list[EnsembleScore]:
    record, classes = team[0].record, team[0].outcome.classes
    if odd := [run.folder for run in team if run.outcome.classes != classes]:
        raise UserError(
            f"{listing(odd)} trained on other classes than {team[0].folder}, "
            "so their logits cannot be averaged. Leave them out."
        )
    in_data = np.array([data.classes.index(name) for name in classes])
    totals: dict[int, np.ndarray] = {}
    own: dict[int, list[float]] = {}
    labels: dict[int, np.ndarray] = {}
    for run in team:
        built = reopen(run, data, device)
        # Trials split the held-out domain differently, and none trains on any of it.
        scored = np.union1d(built.split.test, built.split.extra.get("out", built.split.test))
        for code in map(data.domain_index, record.holdout):
            rows = scored[data.domain.codes[scored] == code]
            logits = outputs_for(built.network, built.examples.feed, rows).numpy()
            labels[code] = data.label.codes[rows]
            totals[code] = totals.get(code, 0) + logits
            own.setdefault(code, []).append(np.mean(in_data[logits.argmax(1)] == labels[code]))
    answers = {code: in_data[total.argmax(1)] for code, total in totals.items()}
    return [
        EnsembleScore(
            setting=title_of(record),
            method=record.method,
            holdout=data.domains[code],
            members=len(team),
            member_accuracy=mean_of(own[code]),
            accuracy=float(np.mean(predicted == labels[code])),
            balanced_accuracy=balanced_accuracy(labels[code], predicted),
        )
        for code, predicted in answers.items()
    ]
