"""What the standings mean, in words for a reader who does not train models."""

from dataclasses import dataclass

from unseen.core.registry import AUTO
from unseen.report.intervals import new_domain_interval, score_interval
from unseen.report.ranking import Standings
from unseen.report.scores import Row, mean_of
from unseen.report.tables import counted
from unseen.support.errors import listing
from unseen.support.tables import percent, points

_LEAST_SKILL = 0.2
"""The share of the way from guessing to a perfect score below which a model is of no use."""
_LARGE_GAP = 0.15


@dataclass(frozen=True)
class Verdict:
    headline: str
    findings: list[str]
    advice: list[str]
    transfers: bool


def verdict_of(standings: Standings) -> Verdict:
    best = standings.best
    transfers = _beats_guessing(standings, best)
    headline, expectation = _expectation(standings)
    if not transfers:
        others = [row.label for row in standings.rows if _beats_guessing(standings, row)]
        headline = "Nothing transfers: no method does clearly better than guessing at a new site."
        if others:
            headline = (
                f"{best.label} does little better than guessing at a new site. "
                f"{listing(others)} did better, but not beyond noise."
            )
    findings = [expectation, _chance(standings), _worst(standings), *_contest(standings)]
    return Verdict(headline, list(filter(None, findings)), _advice(standings, transfers), transfers)


def chance_level(standings: Standings) -> float:
    """The balanced accuracy of a model that always gives the same answer."""
    counts = standings.config["data"]["counts"]
    classes = (sum(n > 0 for n in counts.get(d, {}).values()) for d in standings.best.cells)
    return mean_of(1 / max(count, 2) for count in classes)


def _beats_guessing(standings: Standings, row: Row) -> bool:
    chance, score = chance_level(standings), score_interval(row.samples(balanced=True))
    return score.low > chance and score.mean - chance >= _LEAST_SKILL * (1 - chance)


def _roughly(accuracy: float) -> str:
    """A whole percentage, unless rounding would promise a model that never errs."""
    if 0.995 <= accuracy < 1:
        return f"{min(accuracy, 0.999):.1%}"
    return f"{accuracy:.0%}"


def _expectation(standings: Standings) -> tuple[str, str]:
    best, measure = standings.best, standings.measure
    samples = best.samples(standings.balanced)
    here = score_interval(samples)
    if len(samples) == 1:
        return (
            f"{best.label} reached {_roughly(here.mean)} {measure} on {next(iter(best.cells))}, "
            "which it never trained on.",
            f"On more images of that domain, expect {_roughly(here.low)} to "
            f"{_roughly(here.high)}. One held-out domain cannot show how much sites differ: hold "
            "out each in turn for that.",
        )
    scores = best.scores(standings.balanced).values()
    seen = (
        f"With {best.label}, the {len(scores)} held-out domains scored from "
        f"{percent(min(scores))}% to {percent(max(scores))}%. "
    )
    headline = f"Expect about {_roughly(here.mean)} {measure} at a new site"
    if likely := new_domain_interval(samples):
        low, high = _roughly(likely.low), _roughly(likely.high)
        return (
            f"{headline}, probably between {low} and {high}.",
            seen + f"Nine in ten sites like these should score {low} to {high}.",
        )
    return f"{headline}, as far as two can tell.", seen + "A third may fall well outside that."


def _chance(standings: Standings) -> str:
    best, chance = standings.best, chance_level(standings)
    if not standings.balanced:
        return f"Guessing would score about {chance:.0%} in balanced accuracy."
    name, count = standings.class_counts.most_common(1)[0]
    return (
        f"The classes are unequal: {count / standings.class_counts.total():.0%} of the images are "
        f"{name}, which flatters plain accuracy ({percent(best.mean())}%). Balanced accuracy "
        f"({percent(best.mean(balanced=True))}%) weighs every class equally, and guessing would "
        f"score about {chance:.0%} in it."
    )


def _worst(standings: Standings) -> str:
    scores = standings.best.scores(standings.balanced)
    if len(scores) == 1:
        return ""
    domain = min(scores, key=scores.__getitem__)
    images = next(iter(standings.best.cells[domain].values())).score.images
    return f"The worst site is {domain}: {percent(scores[domain])}% on {counted(images, 'image')}."


def _contest(standings: Standings) -> list[str]:
    best, baseline = standings.best, standings.baseline
    rival = "plain training (erm)" if baseline.label == "erm" else baseline.label
    if not standings.gains:
        return ["No two methods were run on the same split and seed, so none is compared."]
    if standings.winners:
        gain = standings.gains[best]
        rival = rival if gain.over is baseline else gain.over.label
        where = f" on {standings.domains[0]}" if len(standings.domains) == 1 else ""
        findings = [
            f"{best.label} beats {rival}{where} beyond noise, by {100 * gain.interval.mean:.1f} "
            f"points (95% interval {points(gain.interval.low)} to {points(gain.interval.high)}). "
            "Its own score is optimistic, because it was picked on these same held-out domains."
        ]
    else:
        reason = "the default recipe" if best.method == AUTO else "the baseline"
        findings = [f"No method beats {rival} beyond noise, so stay with {best.label}, {reason}."]
        findings += _near_miss(standings)
    if standings.losers:
        findings.append(f"Worse beyond noise: {listing(row.label for row in standings.losers)}.")
    return findings


def _near_miss(standings: Standings) -> list[str]:
    """Tell too little evidence from no effect, where a lead is worth a second look."""
    row, gain = max(standings.gains.items(), key=lambda item: item[1].interval.mean)
    if gain.interval.mean < 0.01:
        return []
    ahead = sum(sample.mean > 0 for sample in row.samples(standings.balanced, minus=gain.over))
    return [
        f"{row.label} leads by {100 * gain.interval.mean:.1f} points and is ahead on {ahead} of "
        f"{counted(gain.domains, 'domain')}, too little evidence to count on at a new site."
    ]


def _advice(standings: Standings, transfers: bool) -> list[str]:
    best = standings.best
    source = best.source_accuracy()
    gap = 0 if source is None else source - best.mean()
    if transfers and gap < _LARGE_GAP:
        return []
    if source is not None and gap >= _LARGE_GAP:
        advice = [
            f"The model scores {_roughly(source)} at the sites it trained on and "
            f"{_roughly(best.mean())} at the others, so it leans on something that differs between "
            "sites. Images from more sites help most.",
            "If colour, stain or lighting differs, try: --preset finetune --methods "
            "erm,auto,dir-color --set augment=strong",
        ]
    else:
        other = "finetune" if standings.config["settings"]["preset"] == "quick" else "quick"
        advice = [
            "The model does little better at the sites it trained on. Check that the labels can "
            f"be told from the images, add images, or try: --preset {other}"
        ]
    return [
        *advice,
        "Check that each label means the same at every site, in the report's mistakes.",
    ]
