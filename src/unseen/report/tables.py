"""A ranking as tables, with the notes that a reader needs to trust them."""

from collections import Counter
from statistics import fmean

from more_itertools import map_reduce

from unseen.report.classes.scores import measures_of, notes_on_measures
from unseen.report.contest import at_a_new_site_in_words
from unseen.report.published import paper_of, published_grids
from unseen.report.ranking import Ranking
from unseen.report.scores import Row, shown
from unseen.stats.intervals import ASSUMED_LUCK, ENOUGH_SEEDS
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, counted, percent, points, with_error

_MOST_DOMAIN_COLUMNS = 8


def method_grids(ranking: Ranking) -> list[Grid]:
    """The metric by site, the gains, and any published figures."""
    published = published_grids(
        ranking.record.data.benchmark,
        {paper_of(run.record) for row in ranking.rows for run in row.runs},
        {row.method for row in ranking.rows},
        ranking.domains,
    )
    gains = [_gain_grid(ranking)] if len(ranking.rows) > 1 else []
    return [main_grid(ranking), *gains, *published]


def main_grid(ranking: Ranking) -> Grid:
    metric = ranking.metric
    unit = "" if metric.is_error else " (%)" + " ± standard error" * ranking.follows_paper
    notes = [note for row in ranking.rows if (note := _lacking_note(ranking, row))]
    if apart := [domain for domain in ranking.domains if domain not in ranking.counted()]:
        notes.append(
            f"Not in the mean, because a constant answer is perfect where all images are of one "
            f"class: {listing(apart, 10)}."
        )
    grid = Grid(
        f"{ranking.record.title}. {metric.heading}{unit} on each held-out site, "
        f"{counted(len(ranking.seeds), 'seed')}",
        ["Method", *ranking.domains, "Mean", "Worst"],
        [[row.label, *_domain_cells(ranking, row)] for row in ranking.rows],
        [*notes, *_choices(ranking), *_run_notes(ranking)],
        rivals=None if metric.is_error else "rows",
    )
    return grid.transposed("Held out") if len(ranking.domains) > _MOST_DOMAIN_COLUMNS else grid


def _domain_cells(ranking: Ranking, row: Row) -> list[str]:
    measure, is_complete = ranking.metric.measure, ranking.is_complete(row)
    sites, scores = row.scores.sites(measure), row.scores.by_site(measure)
    worst = (max if ranking.metric.is_error else min)(
        scores[domain] for domain in row.scores.counted(ranking.metric)
    )
    overall = [ranking.mean(row), worst] if is_complete else [None, None]
    cells = [ranking.metric.shown(score) for score in [*map(scores.get, ranking.domains), *overall]]
    has_every_seed = all(sorted(sites.get(d, ())) == ranking.seeds for d in ranking.domains)
    if ranking.metric.is_error or not (ranking.follows_paper and has_every_seed):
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
            f"With {counted(len(ranking.seeds), 'seed')}, they assume that a score varies by "
            f"{100 * ASSUMED_LUCK:.0f} points between seeds. --seeds {ENOUGH_SEEDS} measures that."
        )
    return Grid(
        f"Against {ranking.baseline.label} on the same images, in {ranking.metric.points}",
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
        verdict += f" on {sites} of {len(ranking.counted())} sites"
    if gain.over is not ranking.baseline:
        verdict += f", against {gain.over.label}"
    figures = points(here.mean), f"[{points(here.low)}, {points(here.high)}]"
    return [verdict, at_a_new_site_in_words(gain), *figures, f"{gain.ahead} of {sites}"]


def metric_grid(ranking: Ranking) -> Grid:
    target = ranking.target
    metrics = dict.fromkeys([ranking.metric, *target.metrics])
    extras = {row: row.extras() for row in ranking.rows}
    names = sorted({name for scores in extras.values() for name in scores})
    lines = []
    for row in ranking.rows:
        plain = [row.source_accuracy(), *map(extras[row].get, names)]
        cells = [percent(score if ranking.is_complete(row) else None) for score in plain]
        lines.append(
            [row.label, *(shown(ranking.score(row, each), each) for each in metrics), *cells]
        )
    guesses = (metric.shown(ranking.guessing(metric)) for metric in metrics)
    lines.append(["(guessing)", *guesses, *[""] * (1 + len(names))])
    header = [metric.heading for metric in metrics] + ["Source", *map(str.capitalize, names)]
    notes = [
        "Guessing: the best answer that ignores the image.",
        f"Source: {target.on_sources.words} on validation images of the sites trained on.",
    ]
    if any(run.outcome.validation and run.outcome.validation.copies for run in ranking.best.runs):
        notes.append("Source may be too high: some validation images nearly copy a training image.")
    notes += [f"{name.capitalize()}: accuracy on that further test set." for name in names]
    title = f"Means over the held-out sites {target.percent}, with 95% intervals"
    return Grid(title, ["Method", *header], lines, notes)


def site_grid(ranking: Ranking) -> Grid:
    best, measures = ranking.best, measures_of(ranking)
    lines = [
        [
            site,
            str(best.first(site).score.images),
            *(shown(best.scores.interval(m.where_telling, [site]), m) for m in measures),
        ]
        for site in sorted(best.cells, key=ranking.domains.index)
    ]
    title = (
        f"Scores of {best.label} at each held-out site {best.target.percent}, with 95% intervals"
    )
    header = ["Site", ranking.counted_noun, *(metric.heading for metric in measures)]
    return Grid(title, header, lines, notes_on_measures(ranking))


def subgroup_grids(ranking: Ranking) -> list[Grid]:
    best, measures, grids = ranking.best, measures_of(ranking), []
    for column, parts in ranking.subgroups.items():
        lines = [
            [name, str(len(rows)), *(shown(scores.pooled(m.where_telling), m) for m in measures)]
            for name, rows in parts.items()
            for scores in [best.scores_on(rows)]
        ]
        title = f"Scores of {best.label} by {column} {best.target.percent}, at all sites together"
        header = [column, ranking.counted_noun, *(metric.heading for metric in measures)]
        grids.append(Grid(title, header, lines))
    return grids


def _lacking_note(ranking: Ranking, row: Row) -> str | None:
    lacking = ranking.lacking(row)
    by_seeds = map_reduce(lacking, lambda domain: tuple(lacking[domain]))
    gaps = [
        f"seed{'s' * (len(seeds) > 1)} {listing(seeds, 10)} with {listing(domains, 10)} held out"
        for seeds, domains in by_seeds.items()
    ]
    return f"{row.label} lacks {'; '.join(gaps)}." if gaps else None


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
            how = ", chosen without seeing the held-out site" if tried else ""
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
