"""False alarms and detections of `unseen monitor`'s drift tests.

    python benchmarks/monitoring.py FEATURES.npz...

Each file holds one data set's `features`, and integer `labels`, `domains` and `groups`.
A batch shares no group with the images that it is compared with. The nearest class mean of the
sources stands in for the model's answer.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unseen.stats.drift import FALSE_ALARM_RATE, Batch, Reference, p_value_between
from unseen.support.tables import Grid, percent, render

FEWEST_LEFT = 20


def draw(rows: np.ndarray, groups: np.ndarray, count: int, random: np.random.Generator):
    """`count` of the rows, group by group, and the rows of the other groups."""
    order = rows[np.argsort(random.permutation(groups.max() + 1)[groups[rows]], kind="stable")]
    return order[:count], rows[~np.isin(groups[rows], groups[order[:count]])]


def trials(data: dict, size: int, random: np.random.Generator) -> Iterator[tuple[str, float]]:
    features, labels, domains, groups = (
        data[key] for key in ("features", "labels", "domains", "groups")
    )

    def trained_on(rows: np.ndarray):
        reference = Reference.fit(features[rows], labels[rows], domains[rows], groups[rows])
        scaled, classes = features / reference.scale, np.unique(labels[rows])
        means = np.array([scaled[rows[labels[rows] == code]].mean(0) for code in classes])
        answers = classes[(2 * scaled @ means.T - np.square(means).sum(1)).argmax(1)]
        return reference, lambda some: Batch(features[some], answers[some], groups[some])

    for site in np.unique(domains):
        here, elsewhere = np.flatnonzero(domains == site), np.flatnonzero(domains != site)
        other = np.flatnonzero(domains == domains[random.choice(elsewhere)])
        reference, batch = trained_on(elsewhere)
        rows, earlier = draw(here, groups, size, random)[0], draw(other, groups, size, random)[0]
        yield "New site, sources", reference.p_value(batch(rows))
        yield "New site, earlier batch", p_value_between(batch(earlier), batch(rows))

        # A small site gives a smaller batch, so that some of it is left to compare with.
        rows, rest = draw(here, groups, min(size, len(here) - FEWEST_LEFT), random)
        earlier = draw(rest, groups, size, random)[0]
        yield "Same site, earlier batch", p_value_between(batch(earlier), batch(rows))
        reference, batch = trained_on(np.concatenate([rest, elsewhere]))
        yield "Same site, sources", reference.p_value(batch(rows))
        yield "One class, sources", reference.p_value(batch(rows[labels[rows] == labels[rows[0]]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--batch", type=int, default=50)
    parser.add_argument("--trials", type=int, default=100, help="of each kind, for each data set")
    given = parser.parse_args()
    rates = {}
    for file in given.files:
        data, random, alarms = dict(np.load(file)), np.random.default_rng(0), defaultdict(list)
        for _ in range(-(-given.trials // len(np.unique(data["domains"])))):
            for kind, p_value in trials(data, given.batch, random):
                alarms[kind].append(p_value is not None and p_value < FALSE_ALARM_RATE)
        rates[file.stem] = [np.mean(raised) for raised in alarms.values()]
    rates["mean"] = np.mean(list(rates.values()), 0)
    rows = [[name, *map(percent, row)] for name, row in rates.items()]
    print(render([Grid("Batches that raised an alarm (%)", ["Data", *alarms], rows)], "markdown"))


if __name__ == "__main__":
    main()
