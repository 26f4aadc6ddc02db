"""Methods against the first of them on a data set's held-out sites, as in docs/reproduction.md.

python benchmarks/shifts.py DATA --methods 'erm,poem' --preset scratch --set steps=1000 --out DIR

It trains exactly what `unseen compare` would, and gives its intervals. It keeps only predictions,
since calibrating and describing a model costs as much as a short run, and it adds a probe for the
domain. With --tune, each method tries every value on the first seed, and keeps for each fold the
one that did best on source validation. Several processes may share one --out, and a repeated
command continues.
"""

import argparse
import math
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import numpy as np
from filelock import FileLock, Timeout

from unseen.data.dataset import Dataset
from unseen.data.load import load_data
from unseen.deep.analysis.features import sample_by_domain
from unseen.deep.analysis.measures import domain_probe
from unseen.deep.training.build import Training, build
from unseen.deep.training.fit import fit
from unseen.deep.training.outputs import by_domain
from unseen.runs.plan import Plan
from unseen.stats.intervals import ASSUMED_LUCK, Site, at_these_sites
from unseen.stats.metrics import METRICS, Answers, units_of
from unseen.study.argument_checks import listed_recipes
from unseen.study.auto.shortlist import shortlist
from unseen.study.folds import folds_of
from unseen.support.allocator import reuse_freed_memory
from unseen.support.files import atomic, slug
from unseen.support.tables import Grid, percent, points, render

Run = dict[str, np.ndarray]
Fold = tuple[str, ...]


def probe(training: Training, images: int) -> float:
    """How often a linear probe names a validation image's domain from its class features."""
    seen, loader = [], training.trainer.loader
    for part in (loader.train, loader.validation):
        chosen = sample_by_domain(part, images)
        features = by_domain(training, part.rows[chosen], training.network.embed)
        seen += [features.numpy(), part.domains[chosen]]
    return domain_probe(*seen)


def perform(data: Dataset, plan: Plan, probed: int) -> Run:
    started, training = time.process_time(), build(data, plan)
    fit(training, plan.name)
    trainer, rows = training.trainer, training.split.test
    records, averaged = trainer.position.records, trainer.recipe.overriding("final_weights")
    source = trainer.validate(0)[0].accuracy if averaged else records[-1]["source_accuracy"]
    codes = np.array([data.classes.index(name) for name in training.task.classes])
    found = {
        "rows": rows,
        "predicted": codes[by_domain(training, rows, training.network).argmax(1).numpy()],
        "source": source,
        "curve": [record["source_accuracy"] for record in records],
        "probe": probe(training, probed) if probed and training.task.domains[1:] else math.nan,
        "seconds": time.process_time() - started,
    }
    return {name: np.asarray(values) for name, values in found.items()}


def sites_of(data: Dataset, runs: dict[tuple[int, int], Run], metric: str) -> dict[int, Site]:
    sites: dict[int, dict] = {}
    groups = np.arange(len(data)) if data.group is None else data.group.codes
    for (seed, _), run in runs.items():
        domains = data.domain.codes[run["rows"]]
        for domain in np.unique(domains).tolist():
            rows, predicted = run["rows"][domains == domain], run["predicted"][domains == domain]
            answers = Answers(data.label.codes[rows], predicted, units_of(groups[rows], rows), None)
            sites.setdefault(domain, {})[seed] = METRICS[metric].measure(answers)
    return dict(sorted(sites.items()))


def table(data: Dataset, runs: dict[str, dict[tuple[int, int], Run]], metric: str) -> Grid:
    sites = {method: sites_of(data, own, metric) for method, own in runs.items() if own}
    baseline, lines = next(iter(sites.values())), []
    for method, own in sites.items():
        scores = {d: fmean(each.value for each in site.values()) for d, site in own.items()}
        gain = ""
        pairs = [
            {seed: site[seed] - baseline[d][seed] for seed in site.keys() & baseline.get(d, {})}
            for d, site in own.items()
        ]
        if own is not baseline and all(pairs):
            luck = min(ASSUMED_LUCK, (1 - fmean(scores.values())) / 3) * math.sqrt(2)
            found = at_these_sites(pairs, luck, len(sites) - 1)
            gain = f"{points(found.mean)} [{points(found.low)}, {points(found.high)}]"
        source, named, seconds = (
            fmean(float(run[name]) for run in runs[method].values())
            for name in ("source", "probe", "seconds")
        )
        cells = [percent(scores.get(domain)) for domain in baseline]
        cells += [percent(fmean(scores.values())), gain, percent(source), percent(named)]
        lines.append([method, *cells, f"{seconds:.0f}", str(len(runs[method]))])
    header = ["Method", *(data.domains[domain] for domain in baseline), "Mean", "Gain"]
    return Grid(metric, [*header, "Source", "Probe", "CPU s", "Runs"], lines)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data")
    add("--out", type=Path, required=True, help="use another for other settings")
    add("--methods", required=True, help="the baseline first")
    add("--group-column")
    add("--holdout", action="append", default=[])
    add("--folds", type=int)
    add("--seeds", type=int, default=3)
    add("--first-seed", type=int, default=0, help="leave out the seeds below this one")
    add("--preset", default="scratch")
    add("--set", action="append", default=[], metavar="NAME=VALUE")
    add("--tune", metavar="NAME=VALUE,VALUE", help="a setting, and the values to choose from")
    add("--metric", default="balanced_accuracy", choices=["balanced_accuracy", "accuracy"])
    add("--probed", type=int, default=2000, help="images that fit the probe; 0 for none")
    add("--no-training", action="store_true", help="only print what is finished")
    add("--format", default="text")
    return parser.parse_args()


def obtain(
    data: Dataset, options: argparse.Namespace, method: str, fold: Fold, seed: int, tuned: str
) -> Run | None:
    """A stored run, or a new one. None if it is not to be trained, or another process is at it."""
    folder = options.out / slug(tuned) if tuned else options.out
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{slug(method)}.{slug(' '.join(fold))}.{seed}.npz"
    with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
        if not (path.exists() or options.no_training):
            overrides = dict(each.split("=", 1) for each in [*options.set, tuned] if each)
            asked = {"holdout": fold, "seed": seed, "preset": options.preset}
            plan = shortlist(data, method, overrides=overrides, **asked).asked
            run = perform(data, plan, options.probed)
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.savez(file, **run)
    return dict(np.load(path)) if path.exists() else None


def best_on_sources(
    data: Dataset, options: argparse.Namespace, method: str, fold: Fold
) -> str | None:
    """The winning NAME=VALUE, "" without --tune, or None while a trial is unfinished."""
    if not options.tune:
        return ""
    name, values = options.tune.split("=", 1)
    candidates = [f"{name}={value}" for value in values.split(",")]
    trials = {tuned: obtain(data, options, method, fold, 0, tuned) for tuned in candidates}
    scores = {tuned: float(run["source"]) for tuned, run in trials.items() if run}
    return max(scores, key=scores.__getitem__) if len(scores) == len(trials) else None


def main() -> None:
    options = parse()
    reuse_freed_memory()
    data = load_data(options.data, group_column=options.group_column, use_test=True)
    runs: dict[str, dict] = {method: {} for method in listed_recipes(options.methods)}
    for seed in range(options.first_seed, options.seeds):
        for number, fold in enumerate(folds_of(data, options.holdout, options.folds)):
            for method, finished in runs.items():
                tuned = best_on_sources(data, options, method, fold)
                if tuned is not None and (run := obtain(data, options, method, fold, seed, tuned)):
                    finished[seed, number] = run
    if not any(runs.values()):
        raise SystemExit(f"No run in {options.out} has finished.")
    print(render([table(data, runs, options.metric)], options.format))


if __name__ == "__main__":
    main()
