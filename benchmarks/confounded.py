"""Methods on training data in which classes follow sites, as in docs/reproduction.md.

python benchmarks/confounded.py SUITE/{aerial,colon,digits}/sample.csv --out runs/confounded

Each draw holds one site out, takes two or three of the others as sources, and gives each class a
home among them. A class keeps all its images at home. What it keeps at the other sources is the
strength of the confounding. All methods get the same images and seed. Under the default preset they
run on cached frozen features. Several processes may share one --out, and a repeated command
continues.
"""

import argparse
import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from scipy.stats import t as student

from unseen.data.dataset import Dataset, recode
from unseen.data.load import load_data
from unseen.deep.training.build import build
from unseen.deep.training.fit import fit
from unseen.deep.training.outputs import by_domain
from unseen.runs.plan import Plan
from unseen.study.argument_checks import listed_recipes
from unseen.study.auto.shortlist import shortlist
from unseen.study.train_head import fitted_head
from unseen.support.files import slug, write_json
from unseen.support.tables import EMPTY, Grid, percent, points, render

METHODS = "erm,poem,poem[decorrelation=0.2],dir-linear,coral,dann,groupdro,anchored[sites=0],auto"
MIXED = "mixed"
STRENGTHS: dict[str, Callable[[int, float], int]] = {
    "one site": lambda images, coin: 0,
    "half the cells": lambda images, coin: images * (coin < 0.5),
    "a tenth": lambda images, coin: math.ceil(images / 10),
    MIXED: lambda images, coin: 0,
}
"""How many of a cell's images stay, away from home. The control, `mixed`, has as many images as
`one site`, drawn from all the sources."""

Scores = dict[str, dict[int, float]]
"""By data set, then by draw."""


def drawn(data: Dataset, strength: str, draw: int) -> tuple[np.ndarray, str]:
    """The rows to keep, and the site among them to hold out."""
    random, counts = np.random.default_rng(draw), data.counts()
    labels, sites, target = data.label.codes, data.domain.codes, draw % len(counts)
    sources = random.permutation(np.delete(np.arange(len(counts)), target))[: random.integers(2, 4)]
    homes, kept = np.zeros(len(sources)), []
    for label in random.permutation(np.flatnonzero(counts[sources].any(0))):
        crowding = np.where(counts[sources, label], homes + random.random(len(homes)) / 2, np.inf)
        homes[home := crowding.argmin()] += 1
        cells = [
            random.permutation(np.flatnonzero((labels == label) & (sites == s))) for s in sources
        ]
        away = [STRENGTHS[strength](len(cell), random.random()) for cell in cells]
        pooled = random.permutation(np.concatenate(cells))
        if strength == MIXED:
            kept.append(pooled[: len(cells[home])])
        else:
            kept += [cell if at == home else cell[: away[at]] for at, cell in enumerate(cells)]
        kept.append(np.flatnonzero((labels == label) & (sites == target)))
    return np.sort(np.concatenate(kept)), data.domains[target]


def heldout_logits(data: Dataset, plan: Plan) -> np.ndarray:
    """As `unseen train` fits them, without calibrating or storing a model."""
    rows = plan.split(data).test
    if plan.closed_form:
        return fitted_head(data, plan).outputs(rows)[1]
    training = build(data, plan)
    fit(training, plan.name)
    return by_domain(training, rows, training.network).numpy()


def score(
    data: Dataset, options: argparse.Namespace, method: str, strength: str, draw: int
) -> float:
    """Balanced accuracy at the held-out site."""
    rows, target = drawn(data, strength, draw)
    data = data.subset(rows)
    given = {"split": "all", "device": "cpu"} | dict(each.split("=", 1) for each in options.set)
    asked = {"holdout": [target], "seed": draw, "preset": options.preset}
    plan = shortlist(data, method, overrides=given, **asked).asked
    split = plan.split(data)
    labels = recode(data.label, split.test, plan.task(data, split).classes)
    right = heldout_logits(data, plan).argmax(1) == labels
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))


def obtain(path: Path, compute: Callable[[], float] | None) -> float | None:
    """A stored score, or a new one. None if it is not to be computed, or another process is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if compute and not path.exists():
        with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
            write_json(path, compute())
    return json.loads(path.read_text()) if path.exists() else None


def gain(scores: Scores, baseline: Scores) -> str:
    """The mean over data sets. Its 95% interval is over draws, for these data sets."""
    gaps = [
        [own[draw] - baseline[name][draw] for draw in own.keys() & baseline[name]]
        for name, own in scores.items()
    ]
    if min(map(len, gaps)) < 2:
        return EMPTY
    mean = np.mean([np.mean(each) for each in gaps])
    variances = np.array([np.var(each, ddof=1) / len(each) for each in gaps]) + 1e-18
    freedom = variances.sum() ** 2 / (variances**2 / [len(each) - 1 for each in gaps]).sum()
    margin = student.ppf(0.975, freedom) * np.sqrt(variances.sum()) / len(gaps)
    return f"{points(mean)} [{points(mean - margin)}, {points(mean + margin)}]"


def table(strength: str, by_method: dict[str, Scores]) -> Grid:
    baseline, lines = next(iter(by_method.values())), []
    for method, scores in by_method.items():
        means = [np.mean(list(own.values())) if own else None for own in scores.values()]
        overall = None if None in means else np.mean(means)
        found = "" if scores is baseline else gain(scores, baseline)
        draws = sum(map(len, scores.values()))
        lines.append([method, *map(percent, [*means, overall]), found, str(draws)])
    header = ["Method", *baseline, "Mean", "Gain", "Draws"]
    return Grid(f"{strength}: balanced accuracy (%) at the held-out site", header, lines)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", nargs="+", type=Path, help="folders or tables, each with three or more sites")
    add("--out", type=Path, required=True, help="use another for other settings")
    add("--methods", default=METHODS, help="the baseline first")
    add("--strength", action="append", choices=list(STRENGTHS), help="by default, all but mixed")
    add("--draws", type=int, default=10, help="for each data set and strength")
    add("--preset", default="quick")
    add("--set", action="append", default=[], metavar="NAME=VALUE")
    add("--no-training", action="store_true", help="only print what is finished")
    add("--format", default="text")
    return parser.parse_args()


def main() -> None:
    options = parse()
    sets = {
        (path.parent if path.is_file() else path).name: load_data(path) for path in options.data
    }
    strengths = options.strength or [name for name in STRENGTHS if name != MIXED]
    methods = listed_recipes(options.methods)
    found = {s: {m: {name: {} for name in sets} for m in methods} for s in strengths}
    for draw, name, strength, method in product(range(options.draws), sets, strengths, methods):
        path = options.out / slug(name) / f"{slug(method)}.{slug(strength)}.{draw}.json"
        compute = partial(score, sets[name], options, method, strength, draw)
        if (value := obtain(path, None if options.no_training else compute)) is not None:
            found[strength][method][name][draw] = value
    print(render([table(*each) for each in found.items()], options.format))


if __name__ == "__main__":
    main()
