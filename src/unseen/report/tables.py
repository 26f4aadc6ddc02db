"""A ranking as tables, with the notes that a reader needs to trust them."""

from collections import Counter
from dataclasses import astuple
from statistics import fmean

from more_itertools import map_reduce

from unseen.report.published import paper_of, published_grids
from unseen.report.ranking import Ranking
from unseen.report.scores import Row, of_class
from unseen.report.verdict import at_a_new_site_in_words
from unseen.stats.intervals import ASSUMED_LUCK, ENOUGH_SEEDS, Interval
from unseen.stats.metrics import ACCURACY, AUROC, METRICS, Measure, precision, recall
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, counted, percent, points, with_error, with_interval

MOST_CLASS_ROWS = 20
_MOST_DOMAIN_COLUMNS = 8


def grids_of(ranking: Ranking) -> list[Grid]:
    return [*method_grids(ranking), *detail_grids(ranking)]


def method_grids(ranking: Ranking) -> list[Grid]:
    """The metric by domain, the gains, the other metrics, and any published figures."""
    published = published_grids(
        ranking.record.data.benchmark,
        {paper_of(run.record) for row in ranking.rows for run in row.runs},
        {row.method for row in ranking.rows},
        ranking.domains,
    )
    gains = [_gain_grid(ranking)] if len(ranking.rows) > 1 else []
    return [_domain_grid(ranking), *gains, _metric_grid(ranking), *published]


def detail_grids(ranking: Ranking) -> list[Grid]:
    """The recommended method by site, by class and by subgroup."""
    subgroups = (_subgroup_grid(ranking, column) for column in ranking.subgroups)
    return [_site_grid(ranking), _class_grid(ranking), *subgroups]


def _shown(interval: Interval | None) -> str:
    return with_interval(*astuple(interval)) if interval else EMPTY


def _domain_grid(ranking: Ranking) -> Grid:
    metric, error = ranking.metric, " ± standard error" * ranking.follows_paper
    notes = [note for row in ranking.rows if (note := _lacking_note(ranking, row))]
    if apart := [domain for domain in ranking.domains if domain not in ranking.counted()]:
        notes.append(
            f"Not in the mean, because a constant answer is perfect where all images are of one "
            f"class: {listing(apart, 10)}."
        )
    grid = Grid(
        f"{ranking.record.title}. {metric.heading} (%){error} on each held-out domain, "
        f"{counted(len(ranking.seeds), 'seed')}",
        ["Method", *ranking.domains, "Mean", "Worst"],
        [[row.label, *_domain_cells(ranking, row)] for row in ranking.rows],
        notes,
        rivals="rows",
    )
    return grid.transposed("Held out") if len(ranking.domains) > _MOST_DOMAIN_COLUMNS else grid


def _domain_cells(ranking: Ranking, row: Row) -> list[str]:
    sites, scores = row.sites(ranking.metric.measure), row.scores(ranking.metric.measure)
    overall = [ranking.mean(row), min(scores.values())] if ranking.is_complete(row) else [None] * 2
    cells = [percent(score) for score in [*map(scores.get, ranking.domains), *overall]]
    if not ranking.follows_paper or any(list(sites.get(d, ())) != ranking.seeds for d in row.cells):
        return cells
    if not ranking.is_complete(row):
        return cells
    by_domain = [[each.value for each in sites[domain].values()] for domain in ranking.domains]
    by_seed = [fmean(sites[d][seed].value for d in ranking.counted()) for seed in ranking.seeds]
    return [*map(with_error, [*by_domain, by_seed]), cells[-1]]


def _gain_grid(ranking: Ranking) -> Grid:
    others = [row for row in ranking.rows if row is not ranking.baseline]
    wider = f", and are widened for comparing {len(others)} methods" * (len(others) > 1)
    notes = [f"The intervals hold at 95% for the mean gain on these sites{wider}."]
    if len(ranking.seeds) < ENOUGH_SEEDS:
        notes.append(
            f"With {counted(len(ranking.seeds), 'seed')}, every interval assumes that a seed can "
            f"bring up to {100 * ASSUMED_LUCK:.0f} points of luck. {ENOUGH_SEEDS} seeds measure it."
        )
    return Grid(
        f"Against {ranking.baseline.label} on the same images, in points of {ranking.metric.words}",
        ["Method", "On these sites", "At a new site", "Gain", "Interval", "Ahead on"],
        [[row.label, *_gain_cells(ranking, row)] for row in others],
        notes,
    )


def _gain_cells(ranking: Ranking, row: Row) -> list[str]:
    if row not in ranking.gains:
        return ["no paired runs", *[EMPTY] * 4]
    gain = ranking.gains[row]
    here, sites = gain.here, len(gain.by_domain)
    verdict = "better" if here.low > 0 else "worse" if here.high < 0 else "within noise"
    if sites < len(ranking.counted()):
        verdict += f" on {sites} of {len(ranking.counted())} domains"
    if gain.over is not ranking.baseline:
        verdict += f", against {gain.over.label}"
    figures = points(here.mean), f"[{points(here.low)}, {points(here.high)}]"
    return [verdict, at_a_new_site_in_words(gain), *figures, f"{gain.ahead} of {sites}"]


def _metric_grid(ranking: Ranking) -> Grid:
    metrics = dict.fromkeys([ranking.metric, *METRICS.values()])
    extras = {row: row.extras() for row in ranking.rows}
    names = sorted({name for scores in extras.values() for name in scores})
    lines = []
    for row in ranking.rows:
        plain = [row.source_accuracy(), *map(extras[row].get, names)]
        shown = [percent(score if ranking.is_complete(row) else None) for score in plain]
        lines.append([row.label, *(_shown(ranking.score(row, each)) for each in metrics), *shown])
    constants = (ranking.constant(metric, ranking.counted(metric))[1] for metric in metrics)
    lines.append(["(best constant answer)", *map(percent, constants), *[""] * (1 + len(names))])
    header = [metric.heading for metric in metrics] + ["Source", *map(str.capitalize, names)]
    notes = ["Source: accuracy on validation images of the training domains."]
    notes += [f"{name.capitalize()}: accuracy on that further test set." for name in names]
    title = "Means over the held-out domains (%), with 95% intervals"
    return Grid(title, ["Method", *header], lines, notes + _notes(ranking))


def _measures(ranking: Ranking) -> dict[str, Measure]:
    """The ranking's metric, and what else a site or subgroup is judged by."""
    measures: dict[str, Measure] = {ranking.metric.heading: ranking.metric.where_telling}
    if point := ranking.point:
        measures["Sensitivity"] = of_class(recall, point.positive_class)
        measures["Specificity"] = of_class(recall, 1 - point.positive_class)
    else:
        measures.setdefault(ACCURACY.heading, ACCURACY.measure)
    return measures | {AUROC.heading: AUROC.measure}


def _site_grid(ranking: Ranking) -> Grid:
    best, measures = ranking.best, _measures(ranking)
    lines = [
        [
            domain,
            str(best.first(domain).score.images),
            *(_shown(best.interval(measure, [domain])) for measure in measures.values()),
        ]
        for domain in sorted(best.cells, key=ranking.domains.index)
    ]
    point = ranking.point
    notes = [f"Labels are at {point}, as set on source validation."] if point and point.rate else []
    title = f"{best.label} at each held-out domain (%), with 95% intervals"
    return Grid(title, ["Held out", "Images", *measures], lines, notes)


def _class_grid(ranking: Ranking) -> Grid:
    best, recalls = ranking.best, ranking.best.recalls
    lines = [
        [
            ranking.classes[code],
            str(ranking.class_counts[code]),
            _shown(found),
            _shown(best.pooled(of_class(precision, code))),
        ]
        for code, found in list(recalls.items())[:MOST_CLASS_ROWS]
    ]
    notes = ["Recall: the share of a class that is found. Precision: of its calls, that is right."]
    if len(recalls) > MOST_CLASS_ROWS:
        notes.append(f"heldout.csv has the other {len(recalls) - MOST_CLASS_ROWS} classes.")
    title = f"{best.label} on each class (%), all held-out images together, the weakest first"
    return Grid(title, ["Class", "Images", "Recall", "Precision"], lines, notes)


def _subgroup_grid(ranking: Ranking, column: str) -> Grid:
    best, measures = ranking.best, _measures(ranking)
    lines = [
        [name, str(len(rows)), *(_shown(best.pooled(each, rows)) for each in measures.values())]
        for name, rows in ranking.subgroups[column].items()
    ]
    title = f"{best.label} by {column} (%), all held-out images together"
    return Grid(title, [column, "Images", *measures], lines)


def _lacking_note(ranking: Ranking, row: Row) -> str | None:
    lacking = ranking.lacking(row)
    by_seeds = map_reduce(lacking, lambda domain: tuple(lacking[domain]))
    gaps = [
        f"seed{'s' * (len(seeds) > 1)} {listing(seeds, 10)} with {listing(domains, 10)} held out"
        for seeds, domains in by_seeds.items()
    ]
    return f"{row.label} lacks {'; '.join(gaps)}." if gaps else None


def _notes(ranking: Ranking) -> list[str]:
    notes = []
    if ranking.record.data.estimated_domains:
        notes.append(
            "The domains are estimated from the images' style. They are not real sites, "
            "and a real new site may be harder."
        )
    validations = [run.outcome.validation for run in ranking.best.runs if run.outcome.validation]
    if copies := {path for validation in validations for path in validation.copies}:
        notes.append(
            f"Source may be flattered by {counted(len(copies), 'near-duplicate')} of training "
            "images among the validation images. The runs' result.json files list them."
        )
    return notes + _choices(ranking) + _run_notes(ranking)


def _choices(ranking: Ranking) -> list[str]:
    notes = []
    for row in ranking.rows:
        choices = [run.outcome.choice for run in row.runs if run.outcome.choice]
        picks = Counter(choice.chosen for choice in choices)
        if len(picks) == 1 and not any(choice.candidates for choice in choices):
            notes.append(f'{row.label} is the default recipe, here "{choices[0].chosen}".')
        elif picks:
            tally = (f'"{name}" in {counted(count, "run")}' for name, count in picks.most_common())
            tried = any(run.outcome.choice and run.outcome.choice.candidates for run in row.runs)
            how = ", chosen without seeing the held-out domain" if tried else ""
            notes.append(f"{row.label} used {listing(tally)}{how}.")
    return notes


def _run_notes(ranking: Ranking, most: int = 12) -> list[str]:
    sources: dict[str, dict[str, None]] = {}
    for row in ranking.rows:
        for run in row.runs:
            for note in run.outcome.notes:
                sources.setdefault(note, {})[row.label] = None
    # What holds for every method, such as a backbone that is not the paper's, comes first.
    notes = [
        note if len(labels) == len(ranking.rows) else f"{listing(labels)}: {note}"
        for note, labels in sorted(sources.items(), key=lambda item: -len(item[1]))
    ]
    more = [f"The runs' result.json files hold {counted(len(notes) - most, 'more note')}."]
    return notes[:most] + (more if len(notes) > most else [])
