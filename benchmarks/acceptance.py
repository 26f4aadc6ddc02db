"""How often `unseen evaluate --require` passes a model, when it is run again as labels are added.

    python benchmarks/acceptance.py [--trials 1000]

The requirement is 0.9. Each simulated site is tested after every 10 groups, up to 600.
"""

import argparse

import numpy as np

from unseen.stats.acceptance import Tally
from unseen.support.tables import Grid, percent, render

TARGET, STEP, GROUPS = 0.9, 10, 600


def independent(rate: float, random: np.random.Generator):
    return random.random(GROUPS) < rate, np.arange(GROUPS), None


def patients(rate: float, random: np.random.Generator):
    """One to six images each, which are all right or all wrong."""
    groups = np.repeat(np.arange(GROUPS), random.integers(1, 7, GROUPS))
    return (random.random(GROUPS) < rate)[groups], groups, None


def rare_class(rate: float, random: np.random.Generator):
    """Balanced accuracy, where the class of one image in five has three quarters of the misses."""
    labels = (random.random(GROUPS) < 0.2).astype(int)
    missed = (1 - rate) * np.array([0.5, 1.5])[labels]
    return random.random(GROUPS) >= missed, np.arange(GROUPS), labels


def first_pass(correct: np.ndarray, groups: np.ndarray, labels: np.ndarray | None) -> float:
    for count in range(STEP, GROUPS + 1, STEP):
        seen = groups < count
        if labels is None or np.ptp(labels[seen]):
            tally = Tally.of(correct[seen], groups[seen], None if labels is None else labels[seen])
            if tally.rate > TARGET and tally.surplus(TARGET) >= 0:
                return count
    return np.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials, rows = parser.parse_args().trials, []
    for site in (independent, patients, rare_class):
        random, row = np.random.default_rng(0), [site.__name__.replace("_", " ")]
        for rate in (0.899, 0.95, 0.98):
            counts = [first_pass(*site(rate, random)) for _ in range(trials)]
            median = f" ({np.median(counts):.0f})" if np.median(counts) < np.inf else ""
            row.append(percent(np.isfinite(counts).mean()) + median)
        rows.append(row)
    title = "Models that ever pass (%), and the median number of groups that it took"
    print(render([Grid(title, ["True rate", "0.899", "0.95", "0.98"], rows)], "markdown"))


if __name__ == "__main__":
    main()
