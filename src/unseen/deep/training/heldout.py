"""Scoring a finished network on the held-out domains. Nothing here feeds back into training."""

import numpy as np
from sklearn.metrics import recall_score

from unseen.deep.training.build import Built
from unseen.deep.training.examples import recode
from unseen.deep.training.scoring import outputs_for
from unseen.linear.calibration import Calibration
from unseen.runs.metrics_log import Record
from unseen.runs.record import DomainScore
from unseen.runs.stored import Heldout, thumbnails_of

_MISTAKES_KEPT = 12
_MOST_PROBABILITIES = 2_000_000


def predict_rows(
    built: Built, rows: np.ndarray, calibration: Calibration | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted class and every class's probability, numbered as the data set does."""
    data, calibration = built.data, calibration or Calibration()
    in_data = np.array([data.classes.index(name) for name in built.task.classes])
    predicted = np.zeros(len(rows), np.int64)
    probabilities = np.zeros((len(rows), len(data.classes)), np.float32)
    domains = data.domain.codes[rows]
    for domain in np.unique(domains):
        members = domains == domain
        logits = outputs_for(built.network, built.examples.feed, rows[members])
        probabilities[np.ix_(members, in_data)] = chances = calibration.probabilities(logits)
        predicted[members] = in_data[calibration.decide(chances)]
    return predicted, probabilities


def accuracy_by_domain(built: Built, rows: np.ndarray) -> dict[str, float]:
    data = built.data
    right = predict_rows(built, rows)[0] == data.label.codes[rows]
    domains = data.domain.codes[rows]
    return {data.domains[d]: float(right[domains == d].mean()) for d in np.unique(domains)}


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    return recall_score(labels, predicted, labels=np.unique(labels), average="macro")


def score_heldout(
    built: Built, calibration: Calibration, copies: np.ndarray
) -> tuple[Heldout, dict[str, DomainScore], list[str]]:
    """Every prediction, each domain's score, and notes on how they were scored.

    `copies` has the row of a source image like each held-out one, or else -1.
    """
    data, rows = built.data, built.split.test
    labels, domains = data.label.codes[rows], data.domain.codes[rows]
    predicted, probabilities = predict_rows(built, rows, calibration)
    confidence = probabilities[np.arange(len(rows)), predicted]
    extra = {name: accuracy_by_domain(built, more) for name, more in built.split.extra.items()}
    scores = {}
    for code in np.unique(domains):
        members, name = domains == code, data.domains[code]
        scores[name] = DomainScore(
            images=int(members.sum()),
            accuracy=float((predicted == labels)[members].mean()),
            balanced_accuracy=balanced_accuracy(labels[members], predicted[members]),
            extra={kind: by_domain[name] for kind, by_domain in extra.items() if name in by_domain},
        )
    wrong = np.flatnonzero(predicted != labels)
    mistakes = wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES_KEPT]]
    groups = np.arange(len(data)) if data.group is None else data.group.codes
    sources = np.concatenate([built.split.train, built.split.validation])
    heldout = Heldout(
        domains=np.array(data.domains, dtype=str),
        classes=np.array(data.classes, dtype=str),
        row=rows,
        domain=domains,
        group=groups[rows],
        label=labels,
        predicted=predicted,
        confidence=confidence,
        mistakes=mistakes,
        mistake_paths=np.array([data.paths[row] for row in rows[mistakes]], dtype=str),
        thumbnails=thumbnails_of(data.images[row] for row in rows[mistakes].tolist()),
        paths=np.array([data.paths[row] for row in rows], dtype=str),
        probabilities=probabilities if probabilities.size <= _MOST_PROBABILITIES else None,
        copy_of=np.array([data.paths[row] if row >= 0 else "" for row in copies], dtype=str),
        shares_group=np.isin(groups[rows], groups[sources]),
    )
    never_trained = labels[recode(data.label, rows, built.task.classes) < 0]
    notes = [
        f"No source domain trains the class {data.classes[code]!r}, "
        f"so its {count} held-out images count as mistakes."
        for code, count in zip(*np.unique(never_trained, return_counts=True), strict=True)
    ]
    return heldout, scores, notes


def add_every_accuracy(built: Built, record: Record) -> None:
    """Add each domain's accuracy on its in and out splits, as the DomainBed protocol logs."""
    split = built.split
    inner = accuracy_by_domain(built, np.concatenate([split.train, split.test]))
    outer = accuracy_by_domain(built, split.extra.get("out", split.test[:0]))
    _, validated = built.validate(record["step"])
    outer |= {built.task.domains[domain]: accuracy for domain, accuracy in validated.items()}
    record["accuracies"] = {name: {"in": inner[name], "out": outer.get(name)} for name in inner}
