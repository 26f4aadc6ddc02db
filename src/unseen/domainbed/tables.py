"""Searches, ours and DomainBed's, as the protocol's tables: mean ± standard error over trials."""

import itertools
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any

from more_itertools import map_reduce

from unseen.domainbed.results_jsonl import Entry
from unseen.domainbed.selection import ORACLE, RULES, TRAINING_DOMAIN, Pick, needed_holdouts, select
from unseen.report.published import published_grids
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, percent, with_error


class Sweep:
    """The runs on one data set with one backbone."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        abouts = [entry.about for entry in entries]
        self.data, self.model = abouts[0].data, abouts[0].model
        self.benchmark, self.domains = abouts[0].benchmark, abouts[0].domains
        self.title = f"{self.data}: {self.model}"
        self.targets = sorted({t for a in abouts for t in a.targets or range(len(self.domains))})
        self.held_out = [self.domains[target] for target in self.targets]
        self.papers = {about.paper for about in abouts}
        self.recipes = {about.recipe for about in abouts}
        self.notes = list(dict.fromkeys(note for about in abouts for note in about.notes))
        by_row = map_reduce(entries, lambda entry: (entry.args["algorithm"], entry.about.given))
        erm_first = sorted(by_row, key=lambda row: (row[0].lower() != "erm", row))
        self.rows = {row: _by_trial(by_row[row]) for row in erm_first}
        """By algorithm and the values given for it, then by trial."""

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
            for target in self.targets
        }

    def lacking(self, row: tuple[str, str], rule: str) -> list[str]:
        """The runs that the rule needs, of every trial and configuration that was begun."""
        trials = sorted({trial for other in self.rows.values() for trial in other})
        numbers = sorted({number for found in self.rows[row].values() for number in found})
        needs = (needed_holdouts(rule, t, len(self.domains)) for t in self.targets)

        def missing(holdout: frozenset[int]) -> str:
            begun = list(itertools.product(trials, numbers))
            gaps = [(t, n) for t, n in begun if holdout not in self.rows[row].get(t, {}).get(n, {})]
            if gaps == begun:
                return "every trial and configuration"
            by_trial = map_reduce(gaps, itemgetter(0), itemgetter(1), listing)
            return "; ".join(f"trial {t}, configuration {some}" for t, some in by_trial.items())

        def named(holdout: frozenset[int]) -> str:
            return " + ".join(self.domains[domain] for domain in sorted(holdout))

        gaps = map_reduce(dict.fromkeys(itertools.chain(*needs)), missing, named)
        return [f"{listing(names, 10)} ({which})" for which, names in gaps.items() if which]


def _by_trial(entries: Sequence[Entry]) -> dict[int, dict[int, Any]]:
    """Each trial's configurations, as `select` takes them."""
    trials: dict[int, dict[int, Any]] = {}
    for entry in entries:
        configurations = trials.setdefault(entry.args["trial_seed"], {})
        runs = configurations.setdefault(entry.args["hparams_seed"], {})
        runs.setdefault(frozenset(entry.args["test_envs"]), []).extend(entry.checkpoints)
    return trials


def sweeps_of(entries: Iterable[Entry]) -> list[Sweep]:
    """Sort checkpoints by data set, backbone, algorithm, trial and configuration."""
    groups = map_reduce(entries, attrgetter("about.data", "about.model", "about.fingerprint"))
    return sorted(map(Sweep, groups.values()), key=lambda sweep: sweep.title)


def sweep_grids(sweeps: Sequence[Sweep], rules: Sequence[str]) -> list[Grid]:
    grids = []
    for rule in rules:
        grids += [_grid(sweep, rule, first=rule == rules[0]) for sweep in sweeps]
        grids += _across_benchmarks(sweeps, rule)
    for sweep in sweeps if TRAINING_DOMAIN in rules else ():
        grids += published_grids(sweep.benchmark, sweep.papers, sweep.recipes, sweep.held_out)
    return grids


def main_grids(sweeps: Sequence[Sweep], rule: str) -> list[Grid]:
    """The overall table, or where there is none, each sweep's own."""
    return _across_benchmarks(sweeps, rule) or [_grid(sweep, rule, first=True) for sweep in sweeps]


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
    header = ["Method", *sweep.held_out, "Mean"]
    title = f"{sweep.title}. Accuracy (%) ± standard error over trials, {RULES[rule].title}"
    return Grid(title, header, lines, notes + (sweep.notes[:12] if first else []), rivals="rows")


def _across_benchmarks(sweeps: Sequence[Sweep], rule: str) -> list[Grid]:
    """The overall table, unless the data sets were run with different models."""
    photographs = [sweep for sweep in sweeps if "mnist" not in (sweep.benchmark or "")]
    are_distinct = len({sweep.benchmark for sweep in sweeps}) == len(sweeps) > 1
    if not are_distinct or len({sweep.model for sweep in photographs}) > 1:
        return []
    lines = []
    for row, label in {row: s.label(row) for s in sweeps for row in s.rows}.items():
        means = [_trial_means(s.picks(row, rule)) if row in s.rows else [] for s in sweeps]
        overall = fmean(map(fmean, means)) if all(means) else None
        lines.append([_marked(label, rule), *map(with_error, means), percent(overall)])
    header = ["Method", *(sweep.data for sweep in sweeps), "Mean"]
    return [Grid(f"All benchmarks, {RULES[rule].title}", header, lines, rivals="rows")]


def _marked(label: str, rule: str) -> str:
    return f"{label} (oracle)" if rule == ORACLE else label


def _trial_means(picks: dict[int, dict[int, Pick]]) -> list[float]:
    """The mean over targets in each trial that has them all."""
    whole = set.intersection(*map(set, picks.values()))
    return [fmean(trials[trial].accuracy for trials in picks.values()) for trial in sorted(whole)]
