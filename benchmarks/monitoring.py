"""False alarms and detections of `unseen monitor`'s drift tests, with each site held out in turn.

    python benchmarks/monitoring.py SUITE/*/sample.csv --group-column group

A batch shares no group with the images that it is compared with. A site with too few images for
that gives a smaller batch.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from held_out import Fold, folds_of, parser_for, show

from unseen.model.monitoring import against_the_sources
from unseen.stats.drift import FALSE_ALARM_RATE, Batch, Reference, p_value_between

FEWEST_LEFT = 20


def draw(rows: np.ndarray, groups: np.ndarray, count: int, random: np.random.Generator):
    """`count` of the rows, group by group, and the rows of the other groups."""
    order = rows[np.argsort(random.permutation(groups.max() + 1)[groups[rows]], kind="stable")]
    return order[:count], rows[~np.isin(groups[rows], groups[order[:count]])]


def p_values(fold: Fold, size: int, trials: int) -> Iterator[tuple[str, float | None]]:
    found, random = fold.readout(np.arange(len(fold.data))), np.random.default_rng(0)
    decisions, groups = fold.model.decide(found), fold.groups
    labels, domains = fold.data.label.codes, fold.data.domain.codes
    here, elsewhere = np.flatnonzero(fold.is_held_out), np.flatnonzero(~fold.is_held_out)

    def batch(rows: np.ndarray) -> Batch:
        return Batch(found.features[rows], decisions.labels[rows], groups[rows])

    for _ in range(trials):
        other = np.flatnonzero(domains == domains[random.choice(elsewhere)])
        rows, earlier = draw(here, groups, size, random)[0], draw(other, groups, size, random)[0]
        p_value, _ = against_the_sources(fold.model, batch(rows), decisions.unfamiliar[rows])
        yield "New site, against the sources", p_value
        yield "New site, against a batch", p_value_between(batch(earlier), batch(rows))

        rows, rest = draw(here, groups, min(size, len(here) - FEWEST_LEFT), random)
        some = np.concatenate([rest, elsewhere])
        sources = Reference.fit(found.features[some], labels[some], domains[some], groups[some])
        yield "Same site, against the sources", sources.p_value(batch(rows))
        earlier = draw(rest, groups, size, random)[0]
        yield "Same site, against a batch", p_value_between(batch(earlier), batch(rows))


def report(folds: dict[str, list[Fold]], size: int, trials: int) -> None:
    rates = {}
    for name, each in folds.items():
        alarms = defaultdict(list)
        for fold in each:
            for kind, p_value in p_values(fold, size, -(-trials // len(each))):
                alarms[kind].append(p_value is not None and p_value < FALSE_ALARM_RATE)
        rates[name] = [100 * np.mean(raised) for raised in alarms.values()]
    show("Batches that raised an alarm (%)", list(alarms), rates)


if __name__ == "__main__":
    parser = parser_for(__doc__)
    parser.add_argument("--batch", type=int, default=50)
    parser.add_argument("--trials", type=int, default=40, help="of each kind, for each data set")
    asked = parser.parse_args()
    report(folds_of(asked), asked.batch, asked.trials)
