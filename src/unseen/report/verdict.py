"""A comparison's verdict, and what to do about it."""

from dataclasses import replace

from unseen.report.adapting import Adapting, adapting_advice
from unseen.report.ranking import Ranking
from unseen.report.scores import Row
from unseen.stats.verdict import MEND_THE_DATA, Verdict
from unseen.support.tables import percent

_LARGE_GAP = 0.15


def verdict_of(ranking: Ranking) -> Verdict:
    """On the recommended method."""
    row = ranking.best
    verdict, more = ranking.verdict(row), []
    metric = ranking.target.on_sources
    if ranking.record.data.estimated_domains:
        more.append(
            "These sites were estimated from the images' style. They are not real sites, and a "
            "real new site may be harder."
        )
    if _leans_on_the_site(ranking, row):
        more.append(
            f"Its {metric.words} is {percent(row.source_accuracy())}% at the "
            "sites it trained on and "
            f"{percent(ranking.mean(row, metric))}% at the others, so it relies on something "
            "that differs between sites."
        )
    return replace(verdict, details=[*verdict.details, *more])


def advice_of(ranking: Ranking) -> list[str]:
    """The verdict's own advice, and which further comparison is worth running."""
    row, verdict = ranking.best, ranking.verdict(ranking.best)
    if _leans_on_the_site(ranking, row) and ranking.target.name != "number":
        other = (
            "If colour, stain or lighting differs between sites, compare again with: --preset "
            "finetune --methods erm,auto,dir-color --set augment=strong"
        )
    elif verdict.is_weak:
        preset = "finetune" if ranking.record.settings.preset == "quick" else "quick"
        other = f"Compare again with: --preset {preset}"
    else:
        return []
    if verdict.advice == [MEND_THE_DATA]:
        return verdict.advice
    can_rehearse = ranking.target.name == "class" and not ranking.record.data.is_pooled
    adapting = adapting_advice(Adapting.of(ranking, row)) if can_rehearse else []
    return [*verdict.advice, *adapting, other]


def _leans_on_the_site(ranking: Ranking, row: Row) -> bool:
    source, metric = row.source_accuracy(), ranking.target.on_sources
    return source is not None and source - ranking.mean(row, metric) >= _LARGE_GAP
