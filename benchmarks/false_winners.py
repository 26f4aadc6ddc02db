"""How often the report names a winner in simulated comparisons, with and without a true gain.

python benchmarks/false_winners.py [--repeats 200]
"""

import argparse
import itertools

import numpy as np

from unseen.report.intervals import Sample, gain_interval
from unseen.support.tables import Grid, percent, render

IMAGES = 400
DOMAINS = (1, 2, 3, 4, 6, 10)
SEEDS = (1, 2, 5)
METHODS = (2, 5)
# The true gain, and its standard deviation between domains and between seeds.
SCENARIOS = {
    "No gain, image noise only": (0, 0, 0),
    "No gain, 1 point by seed": (0, 0, 0.01),
    "No gain, 3 by domain, 1 by seed": (0, 0.03, 0.01),
    "No gain, 6 by domain, 1 by seed": (0, 0.06, 0.01),
    "5 points, 1 by domain, 1 by seed": (0.05, 0.01, 0.01),
    "15 points, 3 by domain, 1 by seed": (0.15, 0.03, 0.01),
}


def names_a_winner(
    random: np.random.Generator,
    shape: tuple[int, int, int],
    gain: float,
    by_domain: float,
    by_seed: float,
) -> bool:
    """One comparison of methods × domains × seeds. Only the second method has the gain."""
    methods, domains, seeds = shape
    skill = random.uniform(0.55, 0.8, (1, domains, 1)) + np.zeros(shape)
    skill[1] += gain
    # Divided by √2, so that the difference of two methods has the stated spread.
    skill += random.normal(0, by_domain / 2**0.5, (methods, domains, 1))
    skill += random.normal(0, by_seed / 2**0.5, (methods, 1, seeds))
    # Most images are equally hard for every run; the rest are a matter of method or of luck.
    hardness = random.random((1, domains, 1, IMAGES))
    for own in ((methods, domains, 1, IMAGES), (*shape, IMAGES)):
        hardness = np.where(random.random(own) < 0.1, random.random(own), hardness)
    correct = (hardness < skill[..., None]).astype(float)

    weights, groups = np.full(IMAGES, 1 / IMAGES), np.arange(domains * IMAGES).reshape(domains, -1)
    for differences in correct[1:] - correct[0]:
        samples = [
            Sample(dict(enumerate(cells.mean(axis=1))), cells.mean(axis=0), weights, names)
            for cells, names in zip(differences, groups, strict=True)
        ]
        if gain_interval(samples, comparisons=methods - 1).low > 0:
            return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    random = np.random.default_rng(0)
    rows = []
    for name, scenario in SCENARIOS.items():
        cells = []
        for domains in DOMAINS:
            rates = [
                np.mean([names_a_winner(random, shape, *scenario) for _ in range(repeats)])
                for shape in itertools.product(METHODS, [domains], SEEDS)
            ]
            cells.append(f"{percent(np.mean(rates))} ({100 * max(rates):.0f})")
        rows.append([name, *cells])
    title = "Comparisons with a winner (%), by held-out domains: mean (highest) over designs"
    print(render([Grid(title, ["Truth", *map(str, DOMAINS)], rows)], "markdown"))


if __name__ == "__main__":
    main()
