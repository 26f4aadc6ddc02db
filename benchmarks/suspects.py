"""How many of the likely label errors that a report lists are real, when errors are planted.

    python benchmarks/suspects.py SUITE/*/sample.csv --group-column group

At every site a share of the labels is changed to another class, so the model trains on errors too.
Each site is then held out in turn. An error that the data already had counts against the list.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import unseen
from unseen.data.dataset import Dataset
from unseen.encoders.cache import cached_features
from unseen.linear.calibration import Calibration
from unseen.linear.cross_validation import cross_validated
from unseen.linear.head import FrozenSources, Head
from unseen.report.classes.suspects import likely_mislabelled
from unseen.stats.metrics import Answers
from unseen.study.frozen import class_anchors, encoder_for
from unseen.study.planning import make_plan
from unseen.support.tables import Grid, percent, render

SHARES = (0, 0.02, 0.05, 0.1)
DRAWS = 2


def sources_of(data: Dataset) -> tuple[Head, FrozenSources]:
    plan, rows = make_plan(data, "anchored"), np.arange(len(data))
    encoder, task = encoder_for(plan.settings), plan.task(data, plan.split(data))
    features = cached_features(data, encoder)[rows].__getitem__
    more = list(encoder.parts.values()), class_anchors(data, task)
    return plan.learners()[0], FrozenSources(
        rows, data.label.codes, data.domain.codes, features, *more, own=encoder.summarised_outputs
    )


def held_out(
    head: Head, sources: FrozenSources, share: float, draw: int
) -> Iterator[tuple[Answers, np.ndarray]]:
    """Each site's answers, and which of its labels are planted errors."""
    random, count = np.random.default_rng([draw, round(100 * share)]), len(sources.rows)
    is_planted = random.permutation(count) < share * count
    steps = random.integers(1, sources.classes, count) * is_planted
    labels = (sources.labels + steps) % sources.classes
    logits = cross_validated(head, replace(sources, labels=labels), sources.domains, sources.rows)
    for site in np.unique(sources.domains):
        here = sources.domains == site
        calibration = Calibration.fit(logits[~here], labels[~here])
        chances = calibration.probabilities(logits[here])
        answers = Answers(labels[here], calibration.decide(chances), sources.rows[here], chances)
        yield answers, is_planted[here]


def counts(head: Head, sources: FrozenSources, share: float) -> np.ndarray:
    """Of the planted errors that are listed, of all that is listed, and of all that are planted."""
    found = np.zeros(3, int)
    for draw in range(DRAWS if share else 1):
        for answers, is_planted in held_out(head, sources, share, draw):
            listed = likely_mislabelled(answers, answers.confidence)
            found += [np.sum(listed & is_planted), listed.sum(), is_planted.sum()]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--group-column")
    arguments, found = parser.parse_args(), {}
    for table in arguments.tables:
        head, sources = sources_of(unseen.load_data(table, group_column=arguments.group_column))
        found[table.parent.name] = np.array([counts(head, sources, share) for share in SHARES])
    found["All"] = total = sum(found.values())
    rows = [[name, *(f"{a} of {b}" for a, b, _ in each)] for name, each in found.items()]
    for title, whole in (("Precision (%)", 1), ("Recall (%)", 2)):
        rows += [[title, *(percent(n[0] / n[whole] if n[1:].all() else None) for n in total)]]
    header = ["Data", *(f"{share:.0%} planted" for share in SHARES)]
    print(render([Grid("Listed images that are planted errors", header, rows)], "markdown"))


if __name__ == "__main__":
    main()
