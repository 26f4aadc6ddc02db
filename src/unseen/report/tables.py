"""A ranking as tables, with the notes that a reader needs to trust them."""

from collections import Counter
from statistics import fmean

from more_itertools import map_reduce

from unseen.report.intervals import ASSUMED_LUCK, ASSUMED_SPREAD, ENOUGH_DOMAINS, ENOUGH_SEEDS
from unseen.report.published import paper_of, published_grids
from unseen.report.ranking import Ranking
from unseen.report.scores import Row
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, percent, points, with_error

_MOST_DOMAIN_COLUMNS = 8


def grids_of(ranking: Ranking) -> list[Grid]:
    """Accuracy by domain, the comparison with the baseline, and any published figures."""
    published = published_grids(
        ranking.record.data.benchmark,
        {paper_of(run.record) for row in ranking.rows for run in row.runs},
        {row.method for row in ranking.rows},
        ranking.domains,
    )
    return [domain_grid(ranking), gain_grid(ranking), *published]


def domain_grid(ranking: Ranking) -> Grid:
    error = " ± standard error" if ranking.follows_paper else ""
    grid = Grid(
        f"{ranking.record.title}. Accuracy (%){error} on each held-out domain, "
        f"{counted(len(ranking.seeds), 'seed')}",
        ["Method", *ranking.domains, "Mean", "Worst"],
        [[row.label, *_domain_cells(ranking, row)] for row in ranking.rows],
        [note for row in ranking.rows if (note := _lacking_note(ranking, row))],
    )
    return grid.transposed("Held out") if len(ranking.domains) > _MOST_DOMAIN_COLUMNS else grid


def _domain_cells(ranking: Ranking, row: Row) -> list[str]:
    scores = row.scores()
    overall = [row.mean(), min(scores.values())] if ranking.is_complete(row) else [None, None]
    cells = [percent(score) for score in [*map(scores.get, ranking.domains), *overall]]
    if not ranking.follows_paper or ranking.lacking(row):
        return cells
    by_domain = [
        [row.cells[domain][seed].score.accuracy for seed in ranking.seeds]
        for domain in ranking.domains
    ]
    by_seed = [fmean(trial) for trial in zip(*by_domain, strict=True)]
    return [*map(with_error, [*by_domain, by_seed]), cells[-1]]


def gain_grid(ranking: Ranking) -> Grid:
    extras = {row: row.extras() for row in ranking.rows}
    names = sorted({name for scores in extras.values() for name in scores})
    lines = []
    for row in ranking.rows:
        scores = [row.source_accuracy(), row.mean(balanced=True), *map(extras[row].get, names)]
        shown = [percent(score if ranking.is_complete(row) else None) for score in scores]
        lines.append([row.label, *shown, *_gain_cells(ranking, row)])
    header = ["Method", "Source", "Balanced", *(name.capitalize() for name in names)]
    header += [f"vs {ranking.baseline.method}", "95% interval", "Verdict"]
    if len(ranking.rows) == 1:
        return Grid("Other scores (%)", header[:-3], [lines[0][:-3]], _notes(ranking))
    title = f"Other scores (%), and the paired difference in {ranking.measure} (points)"
    return Grid(title, header, lines, _notes(ranking))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _gain_cells(ranking: Ranking, row: Row) -> list[str]:
    if row is ranking.baseline:
        return ["", "", "baseline"]
    if row not in ranking.gains:
        return [EMPTY, EMPTY, "no paired runs"]
    gain = ranking.gains[row]
    interval = gain.interval
    verdict = "better" if interval.low > 0 else "worse" if interval.high < 0 else "within noise"
    if gain.domains < len(ranking.domains):
        verdict += f" on {gain.domains} of {len(ranking.domains)} domains"
    if gain.over is not ranking.baseline:
        verdict += f", against {gain.over.label}"
    return [points(interval.mean), f"[{points(interval.low)}, {points(interval.high)}]", verdict]


def _lacking_note(ranking: Ranking, row: Row) -> str | None:
    lacking = ranking.lacking(row)
    by_seeds = map_reduce(lacking, lambda domain: tuple(lacking[domain]))
    gaps = [
        f"seed{'s' * (len(seeds) > 1)} {listing(seeds, 10)} with {listing(domains, 10)} held out"
        for seeds, domains in by_seeds.items()
    ]
    return f"{row.label} lacks {'; '.join(gaps)}." if gaps else None


def _notes(ranking: Ranking) -> list[str]:
    notes = [
        "Source: accuracy on validation images of the training domains. "
        "Balanced: held-out accuracy with every class weighted equally."
    ]
    if ranking.gains and len(ranking.domains) < ENOUGH_DOMAINS:
        notes.append(
            f"With {counted(len(ranking.domains), 'held-out domain')}, how a gain varies between "
            f"domains cannot be measured well, so the intervals assume about "
            f"{100 * ASSUMED_SPREAD:g} points."
        )
    if ranking.gains and len(ranking.seeds) < ENOUGH_SEEDS:
        notes.append(
            f"With {counted(len(ranking.seeds), 'seed')}, the intervals assume that a seed's "
            f"luck is about {100 * ASSUMED_LUCK:.0f} point. {ENOUGH_SEEDS} seeds would measure it."
        )
    if ranking.record.data.estimated_domains:
        notes.append(
            "The domains are estimated from the images' style. They are not real sites, "
            "and a real new site may be harder."
        )
    return notes + _choices(ranking) + _run_notes(ranking)


def _choices(ranking: Ranking) -> list[str]:
    notes = []
    for row in ranking.rows:
        if picks := Counter(run.outcome.choice.chosen for run in row.runs if run.outcome.choice):
            tally = (f"{name} ({counted(count, 'run')})" for name, count in picks.most_common())
            notes.append(f"{row.label} chose, on source domains only: {listing(tally)}.")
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
