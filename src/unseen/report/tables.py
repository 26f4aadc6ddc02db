"""Standings as tables, with the notes that a reader needs to trust them."""

from collections import Counter

from unseen.report.intervals import ASSUMED_LUCK, ASSUMED_SPREAD, ENOUGH_DOMAINS, ENOUGH_SEEDS
from unseen.report.published import paper_of, published_grids
from unseen.report.ranking import Standings
from unseen.report.scores import Row, mean_of
from unseen.support.errors import listing
from unseen.support.tables import EMPTY, Grid, percent, points, with_error

_MOST_DOMAIN_COLUMNS = 8


def grids_of(standings: Standings) -> list[Grid]:
    """Accuracy by domain, the comparison with the baseline, and any published figures."""
    published = published_grids(
        standings.config["data"]["benchmark"],
        {paper_of(run.record) for row in standings.rows for run in row.runs},
        {row.method for row in standings.rows},
        standings.domains,
    )
    return [domain_grid(standings), gain_grid(standings), *published]


def domain_grid(standings: Standings) -> Grid:
    error = " ± standard error" if standings.follows_paper else ""
    grid = Grid(
        f"{standings.title}. Accuracy (%){error} on each held-out domain, "
        f"{counted(len(standings.seeds), 'seed')}",
        ["Method", *standings.domains, "Mean", "Worst"],
        [[row.label, *_domain_cells(standings, row)] for row in standings.rows],
        [note for row in standings.rows if (note := _lacking_note(standings, row))],
    )
    return grid.transposed("Held out") if len(standings.domains) > _MOST_DOMAIN_COLUMNS else grid


def _domain_cells(standings: Standings, row: Row) -> list[str]:
    scores = row.scores()
    overall = [row.mean(), min(scores.values())] if standings.is_complete(row) else [None, None]
    cells = [percent(score) for score in [*map(scores.get, standings.domains), *overall]]
    if not standings.follows_paper or standings.lacking(row):
        return cells
    by_domain = [
        [row.cells[domain][seed].score.accuracy for seed in standings.seeds]
        for domain in standings.domains
    ]
    by_seed = [mean_of(trial) for trial in zip(*by_domain, strict=True)]
    return [*map(with_error, [*by_domain, by_seed]), cells[-1]]


def gain_grid(standings: Standings) -> Grid:
    extras = {row: row.extras() for row in standings.rows}
    names = sorted({name for scores in extras.values() for name in scores})
    lines = []
    for row in standings.rows:
        scores = [row.source_accuracy(), row.mean(balanced=True), *map(extras[row].get, names)]
        shown = [percent(score if standings.is_complete(row) else None) for score in scores]
        lines.append([row.label, *shown, *_gain_cells(standings, row)])
    header = ["Method", "Source", "Balanced", *(name.capitalize() for name in names)]
    header += [f"vs {standings.baseline.method}", "95% interval", "Verdict"]
    if len(standings.rows) == 1:
        return Grid("Other scores (%)", header[:-3], [lines[0][:-3]], _notes(standings))
    title = f"Other scores (%), and the paired difference in {standings.measure} (points)"
    return Grid(title, header, lines, _notes(standings))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _gain_cells(standings: Standings, row: Row) -> list[str]:
    if row is standings.baseline:
        return ["", "", "baseline"]
    if row not in standings.gains:
        return [EMPTY, EMPTY, "no paired runs"]
    gain = standings.gains[row]
    interval = gain.interval
    verdict = "better" if interval.low > 0 else "worse" if interval.high < 0 else "within noise"
    if gain.domains < len(standings.domains):
        verdict += f" on {gain.domains} of {len(standings.domains)} domains"
    if gain.over is not standings.baseline:
        verdict += f", against {gain.over.label}"
    return [points(interval.mean), f"[{points(interval.low)}, {points(interval.high)}]", verdict]


def _lacking_note(standings: Standings, row: Row) -> str | None:
    by_seeds: dict[tuple[int, ...], list[str]] = {}
    for domain, lacking in standings.lacking(row).items():
        by_seeds.setdefault(tuple(lacking), []).append(domain)
    gaps = [
        f"seed{'s' * (len(seeds) > 1)} {listing(seeds, 10)} with {listing(domains, 10)} held out"
        for seeds, domains in by_seeds.items()
    ]
    return f"{row.label} lacks {'; '.join(gaps)}." if gaps else None


def _notes(standings: Standings) -> list[str]:
    notes = [
        "Source: accuracy on validation images of the training domains. "
        "Balanced: held-out accuracy with every class weighted equally."
    ]
    if standings.gains and len(standings.domains) < ENOUGH_DOMAINS:
        notes.append(
            f"With {counted(len(standings.domains), 'held-out domain')}, how a gain varies between "
            f"domains cannot be measured well, so the intervals assume about "
            f"{100 * ASSUMED_SPREAD:g} points."
        )
    if standings.gains and len(standings.seeds) < ENOUGH_SEEDS:
        notes.append(
            f"With {counted(len(standings.seeds), 'seed')}, the intervals assume that a seed's "
            f"luck is about {100 * ASSUMED_LUCK:.0f} point. {ENOUGH_SEEDS} seeds would measure it."
        )
    if standings.config["data"]["estimated_domains"]:
        notes.append(
            "The domains are estimated from the images' style. They are not real sites, "
            "and a real new site may be harder."
        )
    return notes + _choices(standings) + _run_notes(standings)


def _choices(standings: Standings) -> list[str]:
    notes = []
    for row in standings.rows:
        picks = Counter(
            run.result["choice"]["chosen"] for run in row.runs if "choice" in run.result
        )
        if picks:
            tally = (f"{name} ({counted(count, 'run')})" for name, count in picks.most_common())
            notes.append(f"{row.label} chose, on source domains only: {listing(tally)}.")
    return notes


def _run_notes(standings: Standings, most: int = 12) -> list[str]:
    sources: dict[str, dict[str, None]] = {}
    for row in standings.rows:
        for run in row.runs:
            for note in run.result["notes"]:
                sources.setdefault(note, {})[row.label] = None
    # What holds for every method, such as a backbone that is not the paper's, comes first.
    notes = [
        note if len(labels) == len(standings.rows) else f"{listing(labels)}: {note}"
        for note, labels in sorted(sources.items(), key=lambda item: -len(item[1]))
    ]
    more = [f"The runs' result.json files hold {counted(len(notes) - most, 'more note')}."]
    return notes[:most] + (more if len(notes) > most else [])
