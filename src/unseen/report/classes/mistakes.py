"""Which classes the recommended method confuses, and its most confident mistakes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unseen.report.ranking import Ranking
from unseen.report.scores import Row

_MOST_CLASSES = 20
_MOST_DOMAINS = 8
_MOST_MISTAKES = 24


@dataclass(frozen=True)
class Mistake:
    row: int
    domain: str
    label: str
    predicted: str
    confidence: float
    badness: float


@dataclass(frozen=True)
class Confusions:
    matrices: dict[str, pd.DataFrame]
    """Counts by true class and answer: of all domains, then of the worst. None for many classes."""
    commonest: list[tuple[str, str, float]]
    """True class, answer, and the share of that class's images."""


def confusions_of(ranking: Ranking) -> Confusions:
    """Of the recommended method. Only its first seed counts, so that each image does once."""
    if not ranking.target.has_classes:
        return Confusions({}, [])
    worst, classes, tables = ranking.worst_first(), np.array(ranking.classes), []
    for domain in worst:
        said = ranking.best.first(domain).answers
        label, answer = classes[said.labels], classes[said.predicted]
        tables.append(pd.DataFrame({"domain": domain, "label": label, "answer": answer}))
    answers = pd.concat(tables)
    names = sorted({*answers.label, *answers.answer}, key=ranking.classes.index)
    parts = {"All sites together": answers} if len(worst) > 1 else {}
    parts |= {f"At {name}": answers[answers.domain == name] for name in worst[:_MOST_DOMAINS]}
    matrices = {
        title: pd.crosstab(part.label, part.answer).reindex(names, columns=names, fill_value=0)
        for title, part in parts.items()
        if len(names) <= _MOST_CLASSES
    }
    pairs = answers.value_counts(["label", "answer"]).items()
    sizes = answers.label.value_counts()
    commonest = [(label, taken, n / sizes[label]) for (label, taken), n in pairs if label != taken]
    return Confusions(matrices, commonest[:10])


def most_confident_mistakes(row: Row) -> list[Mistake]:
    """Of the first seed, at whichever site they were made. The most confident comes first."""
    found = []
    for domain in row.cells:
        cell = row.first(domain)
        wrong = np.flatnonzero(~cell.answers.correct)
        badness = row.target.badness(cell.answers, cell.confidence)
        for at in wrong[np.argsort(-badness[wrong], kind="stable")[:_MOST_MISTAKES]]:
            label, answer = (
                row.target.caption(row.classes, each[at])
                for each in (cell.answers.labels, cell.answers.predicted)
            )
            how = float(cell.confidence[at]), float(badness[at])
            found.append(Mistake(int(cell.rows[at]), domain, label, answer, *how))
    return sorted(found, key=lambda mistake: -mistake.badness)[:_MOST_MISTAKES]
