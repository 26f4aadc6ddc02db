"""A comparison's charts. Their figures come from the same calls as its tables'."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from unseen.data.readers.targets.numbers import number_in
from unseen.report import charts
from unseen.report.charts import GREY, INK, MOST_LINES, Chart, Colours, Line, Range, colours_of
from unseen.report.classes.scores import class_colours
from unseen.report.feature_map import FeatureMap
from unseen.report.ranking import Ranking
from unseen.report.scores import Row, shown
from unseen.support.tables import percent, points

_MOST_POINTS = 60
_STRATA = {"labels": "rarest label", "grade": "grade", "number": "range"}
_LOGGED = {"source_accuracy": ("Validation accuracy (%)", 100), "loss": ("Training loss", 1)}
_BETTER, _WORSE = "#17703a", "#b01820"


def site_colours(ranking: Ranking) -> dict[str, str]:
    """Where colours run out, the worst sites have them."""
    sites = dict.fromkeys([*ranking.worst_first(), *ranking.record.data.counts])
    return colours_of(sorted(list(sites)[:MOST_LINES]))


def site_chart(ranking: Ranking, colours: Colours) -> Chart:
    scores = ranking.best.scores
    sites = [site for site in ranking.worst_first() if site in colours and site in scores.counted()]
    found = {site: scores.mean(names=[site]) for site in sites}
    ranges = [Range(site, score, shown(score), colours[site]) for site, score in found.items()]
    note = "A bar is a 95% interval. The dashed line is guessing."
    if len(ranges) < len(scores.counted()):
        note += f" These are the worst of {len(scores.counted())} sites."
    title, axis = "Each site, scored by a model that never saw it", f"{scores.chief.heading} (%)"
    least = 100 * min([0, *(score.low for score in found.values())])
    return charts.interval_chart(title, ranges, axis, scores.guessing(), note, xlim=(least, 100))


def method_charts(ranking: Ranking) -> Iterator[Chart]:
    if gains := [(row.label, gain.here) for row, gain in ranking.gains.items()]:
        ranges = [
            Range(
                name,
                gain,
                points(gain.mean),
                _BETTER if gain.low > 0 else _WORSE if gain.high < 0 else GREY,
            )
            for name, gain in gains
        ]
        note = "A bar that crosses the dashed line is within noise."
        axis = f"P{ranking.metric.points[1:]}"
        yield charts.interval_chart(f"Gain over {ranking.baseline.method}", ranges, axis, 0, note)
    metric = ranking.target.on_sources
    drops = [
        Range(row.label, score, f"{percent(source)} → {percent(score.mean)}", INK, source)
        for row in ranking.rows
        if (score := ranking.score(row, metric)) and (source := row.source_accuracy()) is not None
    ]
    if drops:
        note = "A ring is the sites trained on, and a dot the held-out ones. The line is guessing."
        title, guessing = "From known sites to a new one", ranking.guessing(metric)
        axis, least = f"{metric.heading} (%)", 100 * min(0, *(each.interval.low for each in drops))
        yield charts.interval_chart(title, drops, axis, guessing, note, xlim=(least, 100))


def map_charts(ranking: Ranking, features: FeatureMap, colours: Colours) -> Iterator[Chart]:
    for key, colouring in features.colourings.items():
        by = key if key == "site" else _STRATA.get(ranking.target.name, key)
        note = (
            f"For {percent(colouring.alike)}% of the images, the most similar one is of the same "
            f"{by}. Chance would give {percent(colouring.by_chance)}%."
        )
        used = colours if by == "site" else class_colours(ranking)
        if by != "site" and not ranking.target.has_classes:  # the colours are then of strata
            used = colours_of(sorted(set(colouring.names), key=_natural), charts.CLASS_PALETTE)
        yield charts.scatter_chart(f"By {by}", features.points, colouring.names, used, note)


def training_charts(row: Row, colours: Colours) -> Iterator[Chart]:
    """A line for each run, in the colour of a site that it held out."""
    logs = [
        (site, pd.DataFrame(run.metrics()))
        for run in row.runs
        if not run.record.closed_form
        for site in [site for site in run.record.holdout if site in colours][:1]
    ]
    for key, (title, scale) in _LOGGED.items():
        series = [(site, _logged(log, key) * (1, scale)) for site, log in logs]
        if lines := [Line(site, *values.T) for site, values in series if len(values) > 1]:
            title = title.replace("accuracy", row.target.on_sources.words)
            yield charts.line_chart(f"{title}, by held-out site", lines, "Step", title, colours)


def _natural(name: str) -> tuple[float, str]:
    """Ranges such as "85 to 158" go by their first number."""
    return number_in(name.split(" to ")[0]) or 0, name


def _logged(log: pd.DataFrame, key: str) -> np.ndarray:
    values = log.reindex(columns=["step", key]).to_numpy(float)
    values = values[np.isfinite(values[:, 1])]
    kept = np.linspace(0, len(values) - 1, min(len(values), _MOST_POINTS))
    return values[kept.round().astype(int)]
