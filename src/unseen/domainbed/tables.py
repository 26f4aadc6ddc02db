"""Searches, ours and DomainBed's, as the protocol's tables: mean ± standard error over trials."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from unseen.domainbed.results_jsonl import Entry
from unseen.domainbed.selection import (
    ORACLE,
    RULES,
    TRAINING_DOMAIN,
    Checkpoint,
    Pick,
    needed_holdouts,
    select,
)
from unseen.report.published import published_grids
from unseen.report.scores import mean_of
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, percent, with_error

Configurations = dict[int, dict[frozenset[int], list[Checkpoint]]]


@dataclass
class Sweep:
    """The runs on one data set with one backbone."""

    data: str
    model: str
    benchmark: str | None
    domains: list[str]
    papers: set[str | None] = field(default_factory=set)
    targets: set[int] = field(default_factory=set)
    recipes: set[str] = field(default_factory=set)
    notes: dict[str, None] = field(default_factory=dict)
    rows: dict[tuple[str, str], dict[int, Configurations]] = field(default_factory=dict)
    """By algorithm and the values given for it, then by trial."""

    @property
    def title(self) -> str:
        return f"{self.data}: {self.model}"

    def label(self, row: tuple[str, str]) -> str:
        algorithm, given = row
        differ = len({other for name, other in self.rows if name == algorithm}) > 1
        return f"{algorithm} ({given})" if given and differ else algorithm

    def picks(self, row: tuple[str, str], rule: str) -> dict[int, dict[int, Pick]]:
        """By target, then by trial."""
        return {
            target: {
                trial: pick
                for trial, configurations in sorted(self.rows[row].items())
                if (pick := select(rule, configurations, target))
            }
            for target in sorted(self.targets)
        }

    def lacking(self, row: tuple[str, str], rule: str) -> list[str]:
        """The runs that the rule needs, of every trial and configuration that was begun."""
        trials = sorted({trial for other in self.rows.values() for trial in other})
        numbers = sorted({number for found in self.rows[row].values() for number in found})
        needs = (needed_holdouts(rule, t, len(self.domains)) for t in sorted(self.targets))
        gaps: dict[str, list[str]] = {}
        for holdout in dict.fromkeys(itertools.chain(*needs)):
            by_trial = {
                trial: [
                    n for n in numbers if holdout not in self.rows[row].get(trial, {}).get(n, {})
                ]
                for trial in trials
            }
            which = "; ".join(
                f"trial {trial}, configuration {listing(missing)}"
                for trial, missing in by_trial.items()
                if missing
            )
            if all(missing == numbers for missing in by_trial.values()):
                which = "every trial and configuration"
            if which:
                names = " + ".join(self.domains[domain] for domain in sorted(holdout))
                gaps.setdefault(which, []).append(names)
        return [f"{listing(names, 10)} ({which})" for which, names in gaps.items()]


def sweeps_of(entries: Iterable[Entry]) -> list[Sweep]:
    """Sort checkpoints by data set, backbone, algorithm, trial and configuration."""
    sweeps: dict[tuple[str, ...], Sweep] = {}
    for entry in entries:
        about, args = entry.about, entry.args
        sweep = sweeps.setdefault(
            (about.data, about.model, about.fingerprint),
            Sweep(about.data, about.model, about.benchmark, about.domains),
        )
        sweep.targets.update(about.targets or range(len(sweep.domains)))
        sweep.papers.add(about.paper)
        sweep.recipes.add(about.recipe)
        sweep.notes |= dict.fromkeys(about.notes)
        trials = sweep.rows.setdefault((args["algorithm"], about.given), {})
        found = trials.setdefault(args["trial_seed"], {}).setdefault(args["hparams_seed"], {})
        found.setdefault(frozenset(args["test_envs"]), []).extend(entry.checkpoints)
    for sweep in sweeps.values():
        order = sorted(sweep.rows, key=lambda row: (row[0].lower() != "erm", row))
        sweep.rows = {row: sweep.rows[row] for row in order}
    return sorted(sweeps.values(), key=lambda sweep: sweep.title)


def sweep_grids(sweeps: Sequence[Sweep], rules: Sequence[str]) -> list[Grid]:
    grids = []
    for rule in rules:
        grids += [_grid(sweep, rule, first=rule == rules[0]) for sweep in sweeps]
        if len({sweep.benchmark for sweep in sweeps}) == len(sweeps) > 1:
            grids += _across_benchmarks(sweeps, rule)
    for sweep in sweeps if TRAINING_DOMAIN in rules else ():
        targets = [sweep.domains[target] for target in sorted(sweep.targets)]
        grids += published_grids(sweep.benchmark, sweep.papers, sweep.recipes, targets)
    return grids


def _grid(sweep: Sweep, rule: str, first: bool) -> Grid:
    lines, notes = [], []
    for row in sweep.rows:
        picks, label = sweep.picks(row, rule), sweep.label(row)
        cells = [with_error([p.accuracy for p in trials.values()]) for trials in picks.values()]
        lines.append([_marked(label, rule), *cells, with_error(_trial_means(picks))])
        if gaps := sweep.lacking(row, rule):
            notes.append(f"{label} lacks the runs that hold out {listing(gaps, 4)}.")
        elif EMPTY in cells:
            notes.append(
                f"{label} has its runs, but not the scores that this rule needs: images in the "
                "out split (split=domainbed), and evaluations at the same steps."
            )
    header = ["Method", *(sweep.domains[target] for target in sorted(sweep.targets)), "Mean"]
    title = f"{sweep.title}. Accuracy (%) ± standard error over trials, {RULES[rule].title}"
    return Grid(title, header, lines, notes + (list(sweep.notes)[:12] if first else []))


def _across_benchmarks(sweeps: Sequence[Sweep], rule: str) -> list[Grid]:
    """The overall table, unless the data sets were run with different models."""
    photographs = [sweep for sweep in sweeps if "mnist" not in (sweep.benchmark or "")]
    if len({sweep.model for sweep in photographs}) > 1:
        return []
    lines = []
    for row, label in {row: s.label(row) for s in sweeps for row in s.rows}.items():
        means = [_trial_means(s.picks(row, rule)) if row in s.rows else [] for s in sweeps]
        overall = mean_of(map(mean_of, means)) if all(means) else None
        lines.append([_marked(label, rule), *map(with_error, means), percent(overall)])
    header = ["Method", *(sweep.data for sweep in sweeps), "Mean"]
    return [Grid(f"All benchmarks, {RULES[rule].title}", header, lines)]


def _marked(label: str, rule: str) -> str:
    return f"{label} (oracle)" if rule == ORACLE else label


def _trial_means(picks: dict[int, dict[int, Pick]]) -> list[float]:
    """The mean over targets in each trial that has them all."""
    whole = set.intersection(*map(set, picks.values()))
    return [mean_of(trials[trial].accuracy for trials in picks.values()) for trial in sorted(whole)]
