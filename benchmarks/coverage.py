"""How often the report's intervals hold the truth, in simulated comparisons.

python benchmarks/coverage.py [--repeats 400]
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import ndtr, ndtri

from unseen.stats.intervals import ASSUMED_LUCK, at_a_new_site, at_these_sites
from unseen.stats.metrics import METRICS, Answers
from unseen.support.tables import Grid, percent, render


@dataclass(frozen=True)
class World:
    """Two classes. The last method has the gain; spreads are standard deviations of recall."""

    sites: int = 3
    seeds: int = 3
    methods: int = 2
    images: tuple[int, int] = (200, 200)
    """Of each class, at each site."""
    recall: tuple[float, float] = (0.75, 0.75)
    group: int = 1
    """Images in a group, which are nearly equally hard."""
    gain: float = 0
    by_site: float = 0
    by_seed: float = 0
    """A method's luck with a seed, which it has at every site."""
    by_run: float = 0
    likeness: float = 0.9
    """How far two runs agree on which images are hard."""


WORLDS = {
    "1 site": World(sites=1),
    "1 site, 3 points by seed": World(sites=1, by_seed=0.03),
    "2 sites, 1 point by seed": World(sites=2, by_seed=0.01),
    "3 sites, 3 points by seed": World(by_seed=0.03),
    "3 sites, 3 points by run": World(by_run=0.03),
    "10 sites, 3 points by seed": World(sites=10, by_seed=0.03, by_site=0.03),
    "1 seed, 3 points by seed": World(seeds=1, by_seed=0.03),
    "2 seeds, 3 points by seed": World(seeds=2, by_seed=0.03),
    "4 methods, 3 points by seed": World(methods=4, by_seed=0.03),
    "4 sites, 6 points by site": World(sites=4, by_site=0.06),
    "1 site, 10 of a rare class": World(sites=1, images=(390, 10), recall=(0.97, 0.85)),
    "3 sites, 10 of a rare class": World(images=(390, 10), recall=(0.9, 0.9)),
    "10 sites, 1 of a rare class": World(sites=10, images=(40, 1), recall=(0.9, 0.6)),
    "1 site, 8 groups": World(sites=1, group=50),
    "3 sites, groups of 5": World(images=(100, 20), group=5),
    "99% right": World(recall=(0.99, 0.99)),
    "5-point gain": World(gain=0.05),
    "5-point gain, unrelated errors": World(gain=0.05, likeness=0),
    "5-point gain, 1 point by run": World(gain=0.05, by_run=0.01),
    "5-point gain, 1 point by seed": World(gain=0.05, by_seed=0.01),
    "5-point gain, 4 methods": World(gain=0.05, methods=4, by_run=0.01),
}


def simulate(world: World, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """True recalls by method, site (one more than is scored) and class; and each run's margins."""
    methods, sites, seeds = world.methods, world.sites, world.seeds
    truth = np.array(world.recall) + random.normal(0, world.by_site, (methods, sites + 1, 1))
    truth[-1] += world.gain
    truth = truth.clip(0.001, 0.999)
    luck = random.normal(0, world.by_seed, (methods, 1, seeds, 1))
    luck = luck + random.normal(0, world.by_run, (methods, sites, seeds, 1))
    skill = ndtri((truth[:, :-1, None] + luck).clip(0.001, 0.999)).repeat(world.images, axis=3)

    count = sum(world.images)
    of_group = random.normal(size=(sites, 1, count // world.group)).repeat(world.group, axis=2)
    of_image = 0.8**0.5 * of_group + 0.2**0.5 * random.normal(size=of_group.shape)
    of_run = random.normal(size=skill.shape)
    return truth, skill + world.likeness**0.5 * of_image + (1 - world.likeness) ** 0.5 * of_run


def true_score(metric: str, recalls: np.ndarray, images: tuple[int, int]) -> np.ndarray:
    if metric == "auroc":
        return ndtr(ndtri(recalls).sum(-1) / 2**0.5)
    hits, misses = recalls * images, (1 - recalls) * images
    if metric == "macro_f1":
        return (2 * hits / (2 * hits + misses.sum(-1, keepdims=True))).mean(-1)
    return hits.sum(-1) / sum(images) if metric == "accuracy" else recalls.mean(-1)


def outcomes(world: World, metric: str, random: np.random.Generator) -> dict[str, bool]:
    """Whether each interval of one comparison held its truth, and whether a winner was named."""
    recalls, margins = simulate(world, random)
    truth = true_score(metric, recalls, world.images)
    labels = np.repeat([0, 1], world.images)

    def estimate(margin: np.ndarray, site: int):
        second = ndtr(np.where(labels, margin, -margin))
        groups = (site * len(labels) + np.arange(len(labels))) // world.group
        answers = Answers(labels, (second > 0.5) * 1, groups, np.stack([1 - second, second], 1))
        return METRICS[metric].measure(answers)

    baseline, *others = (
        [{seed: estimate(m, site) for seed, m in enumerate(runs)} for site, runs in enumerate(own)]
        for own in margins
    )
    gains = [
        [{s: ours[s] - theirs[s] for s in ours} for ours, theirs in zip(own, baseline, strict=True)]
        for own in others
    ]
    luck, true_gain = ASSUMED_LUCK * 2**0.5, truth[-1] - truth[0]
    here = [at_these_sites(gain, luck, len(gains)) for gain in gains]
    claims = {
        "Score": (at_these_sites(baseline, ASSUMED_LUCK), truth[0, :-1].mean()),
        "Gain": (here[-1], true_gain[:-1].mean()),
        "New site's score": (at_a_new_site(baseline, ASSUMED_LUCK), truth[0, -1]),
        "New site's gain": (at_a_new_site(gains[-1], luck), true_gain[-1]),
    }
    held = {name: i.low <= value <= i.high for name, (i, value) in claims.items() if i}
    winners = np.array([interval.low > 0 for interval in here])
    is_better = truth[1:, :-1].mean(1) > truth[0, :-1].mean() + 1e-9
    found = {"Gain found": winners[-1]} if world.gain else {}
    return held | {"False winner": np.any(winners & ~is_better)} | found


def rates(world: World, metric: str, repeats: int) -> dict[str, float]:
    random, seen = np.random.default_rng(0), defaultdict(list)
    for _ in range(repeats):
        for name, happened in outcomes(world, metric, random).items():
            seen[name].append(happened)
    return {name: fmean(values) for name, values in seen.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    parser.add_argument("--metric", choices=METRICS, default="balanced_accuracy")
    flags = parser.parse_args()
    columns = ["Score", "Gain", "New site's score", "New site's gain", "False winner", "Gain found"]
    rows = [
        [name, *map(percent, map(rates(world, flags.metric, flags.repeats).get, columns))]
        for name, world in WORLDS.items()
    ]
    print(render([Grid(f"{flags.metric} (%)", ["World", *columns], rows)], "markdown"))


if __name__ == "__main__":
    main()
