"""Scores by class: recall, precision, sensitivity and specificity, and their curves."""

from collections.abc import Iterator
from dataclasses import replace

from unseen.linear.operating_point import positive_statement
from unseen.report import charts
from unseen.report.charts import CLASS_PALETTE, MOST_LINES, Chart, Colours, colours_of
from unseen.report.ranking import Ranking
from unseen.report.scores import shown
from unseen.stats.curves import reliability_curve, roc_curve
from unseen.stats.metrics import ACCURACY, AUROC, BALANCED_ACCURACY, Measure, precision, recall
from unseen.stats.site_scores import of_class
from unseen.support.tables import Grid

MOST_CLASS_ROWS = 20


def measures_of(ranking: Ranking) -> dict[str, Measure]:
    """What a site or subgroup is judged by."""
    metrics = [BALANCED_ACCURACY, ranking.metric, *([ACCURACY] * (len(ranking.classes) != 2))]
    measures: dict[str, Measure] = {metric.heading: metric.where_telling for metric in metrics}
    if (positive := ranking.point.positive) is not None:
        measures["Sensitivity"] = of_class(recall, positive)
        measures["Specificity"] = of_class(recall, 1 - positive)
    elif len(ranking.classes) == 2:
        measures |= {f"Recall of {n}": of_class(recall, c) for c, n in enumerate(ranking.classes)}
    return measures | {AUROC.heading: AUROC.measure}


def notes_on_measures(ranking: Ranking) -> list[str]:
    point = ranking.point
    notes = [] if point.positive is None else [positive_statement(ranking.classes, point)]
    return notes + [f"The threshold was set for {point} at the sites trained on."] * bool(
        point.rate
    )


def class_grid(ranking: Ranking) -> Grid:
    scores = ranking.best.scores
    lines = [
        [
            *(ranking.classes[code], str(ranking.class_counts[code])),
            *(shown(found), shown(scores.pooled(of_class(precision, code)))),
        ]
        for code, found in list(scores.recalls.items())[:MOST_CLASS_ROWS]
    ]
    notes = [
        "Recall is the share of a class's images that get the right answer. Precision is how "
        "often that answer is right."
    ]
    if len(scores.recalls) > MOST_CLASS_ROWS:
        notes.append(f"heldout.csv has the other {len(scores.recalls) - MOST_CLASS_ROWS} classes.")
    title = "Each class (%), at all sites together, the weakest first"
    return Grid(title, ["Class", "Images", "Recall", "Precision"], lines, notes)


def threshold_charts(ranking: Ranking, colours: Colours) -> Iterator[Chart]:
    """Of the recommended method's first seed: ROC by site for two classes, or else by class."""
    best, positive = ranking.best, ranking.point.positive
    answers = next(iter(best.scores.together.values()))
    if answers.probabilities is None:
        return
    if len(ranking.classes) == 2:
        code = int(ranking.class_counts.argmin()) if positive is None else positive
        curves = {d: roc_curve(best.first(d).answers, code) for d in best.cells if d in colours}
        title = f"ROC curves for finding {ranking.classes[code]}, by site"
    else:
        weakest = list(best.scores.recalls)[:MOST_LINES]
        curves = {ranking.classes[code]: roc_curve(answers, code) for code in weakest}
        title, colours = "ROC curves, each class against the rest", class_colours(ranking)
    if curves := {name: curve for name, curve in curves.items() if curve}:
        yield replace(charts.roc_chart(curves, colours), title=title)
    name = None if positive is None else ranking.classes[positive]
    yield charts.reliability_chart(reliability_curve(answers, positive), name)


def class_colours(ranking: Ranking) -> dict[str, str]:
    return colours_of((ranking.classes[c] for c in ranking.best.scores.recalls), CLASS_PALETTE)
