"""What a ranking means, in words for a reader who does not train models."""

from dataclasses import dataclass
from statistics import fmean

from unseen.core.registry import AUTO
from unseen.report.intervals import new_domain_interval, score_interval
from unseen.report.ranking import Ranking
from unseen.report.scores import Row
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


def verdict_of(ranking: Ranking) -> Verdict:
    best = ranking.best
    transfers = _beats_guessing(ranking, best)
    headline, expectation = _expectation(ranking)
    if not transfers:
        others = [row.label for row in ranking.rows if _beats_guessing(ranking, row)]
        headline = "Nothing transfers: no method does clearly better than guessing at a new site."
        if others:
            headline = (
                f"{best.label} does little better than guessing at a new site. "
                f"{listing(others)} did better, but not beyond noise."
            )
    findings = [expectation, _chance(ranking), _worst(ranking), *_contest(ranking)]
    return Verdict(headline, list(filter(None, findings)), _advice(ranking, transfers), transfers)


def chance_level(ranking: Ranking) -> float:
    """The balanced accuracy of a model that always gives the same answer."""
    counts = ranking.record.data.counts
    classes = (sum(n > 0 for n in counts.get(d, {}).values()) for d in ranking.best.cells)
    return fmean(1 / max(count, 2) for count in classes)


def _beats_guessing(ranking: Ranking, row: Row) -> bool:
    chance, score = chance_level(ranking), score_interval(row.samples(balanced=True))
    return score.low > chance and score.mean - chance >= _LEAST_SKILL * (1 - chance)


def _roughly(accuracy: float) -> str:
    """A whole percentage, unless rounding would promise a model that never errs."""
    if 0.995 <= accuracy < 1:
        return f"{min(accuracy, 0.999):.1%}"
    return f"{accuracy:.0%}"


def _expectation(ranking: Ranking) -> tuple[str, str]:
    best, measure = ranking.best, ranking.measure
    samples = best.samples(ranking.balanced)
    here = score_interval(samples)
    if len(samples) == 1:
        return (
            f"{best.label} reached {_roughly(here.mean)} {measure} on {next(iter(best.cells))}, "
            "which it never trained on.",
            f"On more images of that domain, expect {_roughly(here.low)} to "
            f"{_roughly(here.high)}. One held-out domain cannot show how much sites differ: hold "
            "out each in turn for that.",
        )
    scores = best.scores(ranking.balanced).values()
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


def _chance(ranking: Ranking) -> str:
    best, chance = ranking.best, chance_level(ranking)
    if not ranking.balanced:
        return f"Guessing would score about {chance:.0%} in balanced accuracy."
    name, count = ranking.class_counts.most_common(1)[0]
    return (
        f"The classes are unequal: {count / ranking.class_counts.total():.0%} of the images are "
        f"{name}, which flatters plain accuracy ({percent(best.mean())}%). Balanced accuracy "
        f"({percent(best.mean(balanced=True))}%) weighs every class equally, and guessing would "
        f"score about {chance:.0%} in it."
    )


def _worst(ranking: Ranking) -> str:
    scores = ranking.best.scores(ranking.balanced)
    if len(scores) == 1:
        return ""
    domain = min(scores, key=scores.__getitem__)
    images = next(iter(ranking.best.cells[domain].values())).score.images
    return f"The worst site is {domain}: {percent(scores[domain])}% on {counted(images, 'image')}."


def _contest(ranking: Ranking) -> list[str]:
    best, baseline = ranking.best, ranking.baseline
    rival = "plain training (erm)" if baseline.label == "erm" else baseline.label
    if not ranking.gains:
        return ["No two methods were run on the same split and seed, so none is compared."]
    if ranking.winners:
        gain = ranking.gains[best]
        rival = rival if gain.over is baseline else gain.over.label
        where = f" on {ranking.domains[0]}" if len(ranking.domains) == 1 else ""
        findings = [
            f"{best.label} beats {rival}{where} beyond noise, by {100 * gain.interval.mean:.1f} "
            f"points (95% interval {points(gain.interval.low)} to {points(gain.interval.high)}). "
            "Its own score is optimistic, because it was picked on these same held-out domains."
        ]
    else:
        reason = "the default recipe" if best.method == AUTO else "the baseline"
        findings = [f"No method beats {rival} beyond noise, so stay with {best.label}, {reason}."]
        findings += _near_miss(ranking)
    if ranking.losers:
        findings.append(f"Worse beyond noise: {listing(row.label for row in ranking.losers)}.")
    return findings


def _near_miss(ranking: Ranking) -> list[str]:
    """Tell too little evidence from no effect, where a lead is worth a second look."""
    row, gain = max(ranking.gains.items(), key=lambda item: item[1].interval.mean)
    if gain.interval.mean < 0.01:
        return []
    ahead = sum(sample.mean > 0 for sample in row.samples(ranking.balanced, minus=gain.over))
    return [
        f"{row.label} leads by {100 * gain.interval.mean:.1f} points and is ahead on {ahead} of "
        f"{counted(gain.domains, 'domain')}, too little evidence to count on at a new site."
    ]


def _advice(ranking: Ranking, transfers: bool) -> list[str]:
    best = ranking.best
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
        other = "finetune" if ranking.record.settings.preset == "quick" else "quick"
        advice = [
            "The model does little better at the sites it trained on. Check that the labels can "
            f"be told from the images, add images, or try: --preset {other}"
        ]
    return [
        *advice,
        "Check that each label means the same at every site, in the report's mistakes.",
    ]
