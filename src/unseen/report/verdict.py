"""What a ranking means, in words for a reader who does not train models."""

from dataclasses import dataclass
from statistics import fmean

from unseen.learners.registry import AUTO
from unseen.linear.operating_point import doubt_about_positive, positive_statement
from unseen.report.adapting import Adapting, adapting_advice
from unseen.report.cautions import Caution, cautions_of
from unseen.report.ranking import LEVEL, Gain, Ranking, is_of_use
from unseen.report.scores import Row
from unseen.stats.intervals import ENOUGH_SEEDS, at_a_new_site
from unseen.stats.metrics import ACCURACY, BALANCED_ACCURACY
from unseen.support.errors import listing
from unseen.support.tables import counted, ends, percent, points, roughly

_LARGE_GAP = 0.15
_TOO_WIDE = 0.5


@dataclass(frozen=True)
class Verdict:
    headline: str
    findings: list[str]
    advice: list[str]
    is_sound: bool
    """Whether the model transfers, by scores that can be believed."""


def verdict_of(ranking: Ranking, row: Row | None = None) -> Verdict:
    """On the recommended method, unless `row` is another."""
    row = row or ranking.best
    cautions, transfers = cautions_of(ranking, row), ranking.transfers(row)
    fatal = [caution.clause for caution in cautions if caution.is_fatal]
    headline, expectation = _expectation(ranking, row, cautions)
    if fatal:
        headline = f"These scores say little about a new site: {'; '.join(fatal)}."
    if not transfers:
        headline = " ".join(
            [_no_transfer(ranking, row), *([f"Also, {fatal[0]}."] if fatal else [])]
        )
    findings = [
        _observed(ranking, row) + (expectation if transfers and not fatal else ""),
        _constant(ranking, row),
        _worst(ranking, row),
        *(caution.finding for caution in cautions),
        *_contest(ranking),
    ]
    advice = [] if fatal else _advice(ranking, row, transfers)
    if (adapting := Adapting.of(ranking, row)) and not fatal:
        findings += adapting.findings()
    if advice:
        advice = adapting_advice(adapting) + advice
    return Verdict(headline, list(filter(None, findings)), advice, transfers and not fatal)


def positive_of(ranking: Ranking) -> list[str]:
    """With two classes, what must be said before any figure."""
    if (point := ranking.point) is None:
        return []
    doubt = doubt_about_positive(ranking.classes, ranking.class_counts.tolist(), point)
    return [positive_statement(ranking.classes, point), *([doubt] if doubt else [])]


def at_a_new_site_in_words(gain: Gain) -> str:
    if gain.new_site and gain.here.low > 0 and gain.new_site.low > 0:
        return "likely better"
    if gain.new_site and gain.here.high < 0 and gain.new_site.high < 0:
        return "likely worse"
    if gain.here.low <= 0 <= gain.here.high:
        return "unknown"
    return "too few sites" if _is_consistent(gain) else "varies by site"


def _is_consistent(gain: Gain) -> bool:
    return all(each * gain.here.mean >= 0 for each in gain.by_domain)


def _no_transfer(ranking: Ranking, row: Row) -> str:
    metric, score, constant = ranking.skill(row)
    reached = f"{row.label} reaches {roughly(score.mean)} {metric.words} on the held-out domains"
    guess = f"always giving one answer reaches {roughly(constant)}"
    if is_of_use(score.mean, constant):
        return f"Too little evidence to say that anything transfers: {reached}, and {guess}."
    others = (ranking.skill(other) for other in ranking.rows)
    if any(found.low > floor for _, found, floor in others):
        return f"Too little transfers to be of use: {reached}, and {guess}."
    return "Nothing transfers: no method does clearly better than always giving one answer."


def _observed(ranking: Ranking, row: Row) -> str:
    metric, domains = ranking.metric, ranking.scored(row)
    here = row.interval(metric.measure, domains)
    assert here is not None
    interval = f"95% interval {' to '.join(ends(here.low, here.high))}"
    if len(domains) == 1:
        return (
            f"On {domains[0]}, {row.label} has {percent(here.mean)}% {metric.words} ({interval})."
        )
    scores = [row.scores(metric.measure)[domain] for domain in domains]
    if min(scores) == max(scores):
        each = f"{percent(here.mean)}% {metric.words} ({interval} for the mean)"
        return f"On each of {len(scores)} held-out domains, {row.label} has {each}."
    return (
        f"On {len(scores)} held-out domains, {row.label} has from {percent(min(scores))}% to "
        f"{percent(max(scores))}% {metric.words}, and {percent(here.mean)}% on average "
        f"({interval})."
    )


def _expectation(ranking: Ranking, row: Row, cautions: list[Caution]) -> tuple[str, str]:
    """The headline for a model that transfers, and what more to say of a new site."""
    metric, domains = ranking.metric, ranking.scored(row)
    sites = [row.sites(metric.measure)[domain] for domain in domains]
    score = f"{roughly(ranking.mean(row))} {metric.words}"
    headline = f"Expect about {score} at a new site"
    if len(sites) == 1:
        headline = f"{row.label} reached {score} on {domains[0]}, which it never trained on"
        more = "One domain cannot show how much sites differ."
    elif (likely := at_a_new_site(sites, row.luck(sites))) is None:
        headline += ", as far as two sites can tell"
        more = "A third site may fall well outside that."
        least, most = sorted(row.scores(metric.measure)[domain] for domain in domains)
        if most - least >= _LARGE_GAP:
            headline = (
                f"{row.label} reached {roughly(most)} {metric.words} at one site and "
                f"{roughly(least)} at the other, so a new one is hard to foretell"
            )
    else:
        likely = likely.within(0, 1)
        low, high = roughly(likely.low), roughly(likely.high)
        more = f"Nine in ten sites like these should score {low} to {high}."
        if likely.high - likely.low > _TOO_WIDE:
            headline = f"{row.label} averages {score}, and a new site could be far from that"
            more = f"These {len(sites)} narrow the next site down only to between {low} and {high}."
        else:
            headline += f", probably between {low} and {high}"
    clauses = " and ".join(caution.clause for caution in cautions if caution.clause)
    return f"{headline}. But {clauses}." if clauses else f"{headline}.", f" {more}"


def _constant(ranking: Ranking, row: Row) -> str:
    metric, counts = ranking.metric, ranking.class_counts
    name, score = ranking.constant(metric, ranking.scored(row))
    sentence = f"Always answering {name} would score {roughly(score)} in {metric.words}."
    if counts.max() < 1.5 * counts[counts > 0].min() or counts.max() < counts.sum() / 2:
        return sentence
    plain, balanced = (ranking.mean(row, each) for each in (ACCURACY, BALANCED_ACCURACY))
    return (
        f"{sentence} The classes are unequal: {roughly(counts.max() / counts.sum())} of the images "
        f"are {ranking.classes[counts.argmax()]}. Accuracy ({percent(plain)}%) mostly measures "
        f"that class; balanced accuracy ({percent(balanced)}%) weighs all equally."
    )


def _worst(ranking: Ranking, row: Row) -> str:
    scores = row.scores(ranking.metric.measure)
    if min(scores.values()) == max(scores.values()):
        return ""
    domain = min(scores, key=scores.__getitem__)
    images = counted(row.first(domain).score.images, "image")
    alike = ", all of one class" * (domain in ranking.one_class_domains)
    score = f"{percent(scores[domain])}% {ranking.metric.words}"
    return f"The worst site is {domain}: {score} on {images}{alike}."


def _contest(ranking: Ranking) -> list[str]:
    best, baseline, gains = ranking.best, ranking.baseline, ranking.gains
    if not gains:
        unpaired = "No two methods were run on the same split and seed, so none is compared."
        return [unpaired] * (len(ranking.rows) > 1)
    if best in ranking.winners:
        findings = [_win(ranking, best)]
    elif ranking.winners:
        winners = listing(row.label for row in ranking.winners)
        findings = [f"Better than {_named(baseline)} on these sites: {winners}. {_why(ranking)}"]
    else:
        findings = [f"No method beats {_named(baseline)} beyond noise. {_why(ranking)}"]
    leader = max(gains, key=lambda row: gains[row].here.mean)
    if gains[leader].here.mean >= LEVEL and leader not in ranking.winners:
        findings.append(_near_miss(ranking, leader))
    for row, gain in gains.items():
        if row.method == AUTO and (ranking.trails(row) or row in ranking.losers):
            noise = "beyond" if row in ranking.losers else "within"
            findings.append(
                f"{row.label} trails {_named(gain.over)} by {_size(ranking, gain)}, {noise} noise, "
                f"and is behind on {sum(each < 0 for each in gain.by_domain)} of "
                f"{counted(len(gain.by_domain), 'domain')}."
            )
    if losers := [row.label for row in ranking.losers if row.method != AUTO]:
        findings.append(f"Worse on these sites, beyond noise: {listing(losers)}.")
    return findings


def _why(ranking: Ranking) -> str:
    """Of a recommended method that is no winner."""
    best = ranking.best
    if ranking.winners and ranking.mean(best) >= ranking.mean(ranking.winners[0]):
        return f"Use {best.label}, which scores higher still."
    if not ranking.winners and best is ranking.default:
        return (
            f"Use {best.label}, {'the default recipe' if best.method == AUTO else 'the baseline'}."
        )
    return f"Use {best.label}, the best of those that do far better than a constant answer."


def _named(row: Row) -> str:
    return "plain training (erm)" if row.label == "erm" else row.label


def _size(ranking: Ranking, gain: Gain) -> str:
    return f"{100 * abs(gain.here.mean):.1f} points of {ranking.metric.words}"


def _win(ranking: Ranking, row: Row) -> str:
    gain, sites = ranking.gains[row], len(ranking.gains[row].by_domain)
    where = ranking.counted()[0] if sites == 1 else "these sites"
    sentence = (
        f"{row.label} is better than {_named(gain.over)} on {where}, by {_size(ranking, gain)} "
        f"(interval {points(gain.here.low)} to {points(gain.here.high)})"
    )
    if sites > 1:
        sentence += f", and ahead on {gain.ahead} of {sites}"
    if gain.new_site and gain.new_site.low > 0:
        sentence += ". It should be better at a new site like them too."
    elif _is_consistent(gain):
        sentence += ". These are too few sites to promise that it is better at the next."
    else:
        sentence += ". The gain varies by site, so it may not hold at the next."
    if len(ranking.rows) > 2:
        sentence += " Its own score is a little optimistic, as it was picked on these domains."
    return sentence


def _near_miss(ranking: Ranking, row: Row) -> str:
    """Tell too little evidence from no effect, where a lead is worth a second look."""
    gain, few_seeds = ranking.gains[row], len(ranking.seeds) < ENOUGH_SEEDS
    doubt = f"that is within noise. More {'seeds' if few_seeds else 'images or seeds'} would tell"
    return (
        f"{row.label} leads {gain.over.label} by {_size(ranking, gain)} and is ahead on "
        f"{gain.ahead} of {counted(len(gain.by_domain), 'domain')}, but "
        f"{doubt if gain.here.low <= 0 else 'it was not run on all of them'}."
    )


def _advice(ranking: Ranking, row: Row, transfers: bool) -> list[str]:
    validations = [run.outcome.validation for run in row.runs]
    metric, source = ACCURACY, row.source_accuracy()
    if all(validations):
        metric = BALANCED_ACCURACY
        # A class that was never validated must not pass for one that is always found.
        source = fmean(sum(v.recalls.values()) / len(v.images) for v in validations if v)
    held_out = ranking.mean(row, metric)
    if source is not None and source - held_out >= _LARGE_GAP:
        advice = [
            f"{row.label} has {roughly(source)} {metric.words} at the sites it trained on and "
            f"{roughly(held_out)} at the others, so it leans on something that differs between "
            "sites. Images from more sites help most.",
            "If colour, stain or lighting differs, try: --preset finetune --methods "
            "erm,auto,dir-color --set augment=strong",
        ]
    elif transfers:
        return []
    else:
        other = "finetune" if ranking.record.settings.preset == "quick" else "quick"
        alike = "It does little better at the sites it trained on. " * (source is not None)
        advice = [
            f"{alike}Check that the labels can be told from the images, add images, or try: "
            f"--preset {other}"
        ]
    return [
        *advice,
        "Check that each label means the same at every site, in the report's mistakes.",
    ]
