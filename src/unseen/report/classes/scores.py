"""Scores by class: recall, precision, sensitivity and specificity, and their curves."""

from collections.abc import Iterator
from dataclasses import replace

from unseen.linear.operating_point import positive_statement
from unseen.report import charts
from unseen.report.charts import CLASS_PALETTE, MOST_LINES, Chart, Colours, colours_of
from unseen.report.ranking import Ranking
from unseen.report.scores import shown
from unseen.stats.curves import points_of, reliability_curve, roc_curve
from unseen.stats.metrics import (
    ACCURACY,
    AUROC,
    BALANCED_ACCURACY,
    Metric,
    class_auroc,
    precision,
    recall,
)
from unseen.stats.site_scores import of_class
from unseen.support.tables import Grid

MOST_CLASS_ROWS = 20


def measures_of(ranking: Ranking) -> list[Metric]:
    """What a site or subgroup is judged by."""
    if (target := ranking.target).name != "class":
        return [*target.metrics, *target.rates]
    metrics = [BALANCED_ACCURACY, ranking.metric, *([ACCURACY] * (len(ranking.classes) != 2))]
    recalls = {f"recall of {name}": code for code, name in enumerate(ranking.classes)}
    if (positive := ranking.point.positive) is not None:
        recalls = {"sensitivity": positive, "specificity": 1 - positive}
    if len(recalls) == 2:
        metrics += [Metric(n, n, of_class(recall, code), False) for n, code in recalls.items()]
    return list(dict.fromkeys([*metrics, AUROC]))


def notes_on_measures(ranking: Ranking) -> list[str]:
    point = ranking.point
    notes = [] if point.positive is None else [positive_statement(ranking.classes, point)]
    return notes + [f"The threshold was set for {point} at the sites trained on."] * bool(
        point.rate
    )


def class_grid(ranking: Ranking) -> Grid | None:
    """None for a number."""
    scores, target = ranking.best.scores, ranking.target
    if not ranking.class_counts.any():
        return None
    measures = {"Precision": precision} | ({} if target.has_classes else {"AUROC": class_auroc})
    lines = [
        [
            *(ranking.classes[code], str(ranking.class_counts[code]), shown(found)),
            *(shown(scores.pooled(of_class(measure, code))) for measure in measures.values()),
        ]
        for code, found in list(scores.recalls.items())[:MOST_CLASS_ROWS]
    ]
    notes = [
        f"Recall is the share of a {target.noun}'s images that get the right answer. Precision is "
        "how often that answer is right."
    ]
    if (others := len(scores.recalls) - MOST_CLASS_ROWS) > 0:
        notes.append(f"heldout.csv has the other {others} {target.plural}.")
    title = f"Each {target.noun} (%), at all sites together, the weakest first"
    return Grid(
        title, [target.noun.capitalize(), ranking.counted_noun, "Recall", *measures], lines, notes
    )


def threshold_charts(ranking: Ranking, colours: Colours) -> Iterator[Chart]:
    """Of the recommended method's first seed: ROC by site for two classes, or else by class."""
    best, positive = ranking.best, ranking.point.positive
    answers = next(iter(best.scores.together.values()))
    if answers.probabilities is None:
        return
    if ranking.target.name == "number":
        sites = {site: each for site, each in best.scores.first_seed.items() if site in colours}
        yield from charts.number_charts({site: points_of(a) for site, a in sites.items()}, colours)
        return
    if ranking.target.name == "grade":
        yield charts.grade_chart(best.scores.first_seed, ranking.classes, colours)
        return
    if len(ranking.classes) == 2 and ranking.target.has_classes:
        code = int(ranking.class_counts.argmin()) if positive is None else positive
        curves = {d: roc_curve(best.first(d).answers, code) for d in best.cells if d in colours}
        title = f"ROC curves for finding {ranking.classes[code]}, by site"
    else:
        weakest = list(best.scores.recalls)[:MOST_LINES]
        curves = {ranking.classes[code]: roc_curve(*answers.of_output(code)) for code in weakest}
        title = f"ROC curves, each {ranking.target.noun} against the rest"
        colours = class_colours(ranking)
    if curves := {name: curve for name, curve in curves.items() if curve}:
        yield replace(charts.roc_chart(curves, colours), title=title)
    if not ranking.target.has_classes:
        return
    name = None if positive is None else ranking.classes[positive]
    yield charts.reliability_chart(reliability_curve(answers, positive), name)


def class_colours(ranking: Ranking) -> dict[str, str]:
    return colours_of((ranking.classes[c] for c in ranking.best.scores.recalls), CLASS_PALETTE)
