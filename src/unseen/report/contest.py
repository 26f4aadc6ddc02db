"""How the methods compare, in sentences."""

from unseen.learners.registry import AUTO
from unseen.report.ranking import LEVEL, Gain, Ranking
from unseen.report.scores import Row
from unseen.stats.intervals import ENOUGH_SEEDS
from unseen.support.errors import listing
from unseen.support.tables import counted, points


def contest_of(ranking: Ranking) -> list[str]:
    """The first sentence says which method to use."""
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
                f"{counted(len(gain.by_domain), 'site')}."
            )
    if losers := [row.label for row in ranking.losers if row.method != AUTO]:
        findings.append(f"Worse on these sites, beyond noise: {listing(losers)}.")
    return findings


def _why(ranking: Ranking) -> str:
    """Of a recommended method that is no winner."""
    best = ranking.best
    if ranking.winners and ranking.merit(best) >= ranking.merit(ranking.winners[0]):
        return f"Use {best.label}, which scores higher still."
    if not ranking.winners and best is ranking.default:
        return (
            f"Use {best.label}, {'the default recipe' if best.method == AUTO else 'the baseline'}."
        )
    return f"Use {best.label}, going by {ranking.usual.words}."


def _named(row: Row) -> str:
    return "plain training (erm)" if row.label == "erm" else row.label


def _size(ranking: Ranking, gain: Gain) -> str:
    return f"{100 * abs(gain.here.mean):.1f} {ranking.metric.points}"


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
        sentence += " Its own score is a little optimistic, as it was picked on these sites."
    return sentence


def _near_miss(ranking: Ranking, row: Row) -> str:
    """Tell too little evidence from no effect, where a lead is worth a second look."""
    gain, few_seeds = ranking.gains[row], len(ranking.seeds) < ENOUGH_SEEDS
    doubt = f"that is within noise. More {'seeds' if few_seeds else 'images or seeds'} would tell"
    return (
        f"{row.label} leads {gain.over.label} by {_size(ranking, gain)} and is ahead on "
        f"{gain.ahead} of {counted(len(gain.by_domain), 'site')}, but "
        f"{doubt if gain.here.low <= 0 else 'it was not run on all of them'}."
    )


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
