"""Scoring a finished network on the held-out domains. Nothing here feeds back into training."""

import numpy as np
from sklearn.metrics import recall_score

from unseen.data.images.decode import resize
from unseen.runs.metrics_log import Record
from unseen.runs.record import DomainScore
from unseen.runs.stored import Heldout
from unseen.training.build import Built
from unseen.training.examples import recode
from unseen.training.scoring import outputs_for

_MISTAKES_KEPT = 12
_THUMBNAIL_SIDE = 72


def predict_rows(
    built: Built, rows: np.ndarray, temperature: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted class, numbered as the data set does, and its probability."""
    data = built.data
    in_data = np.array([data.classes.index(name) for name in built.task.classes])
    predicted, confidence = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.float32)
    domains = data.domain.codes[rows]
    for domain in np.unique(domains):
        members = domains == domain
        logits = outputs_for(built.network, built.examples.feed, rows[members])
        predicted[members] = in_data[logits.argmax(1).numpy()]
        confidence[members] = (logits / temperature).softmax(1).amax(1).numpy()
    return predicted, confidence


def accuracy_by_domain(built: Built, rows: np.ndarray) -> dict[str, float]:
    data = built.data
    right = predict_rows(built, rows)[0] == data.label.codes[rows]
    domains = data.domain.codes[rows]
    return {data.domains[d]: float(right[domains == d].mean()) for d in np.unique(domains)}


def balanced_accuracy(labels: np.ndarray, predicted: np.ndarray) -> float:
    """The mean recall of the classes that occur."""
    return recall_score(labels, predicted, labels=np.unique(labels), average="macro")


def score_heldout(
    built: Built, temperature: float
) -> tuple[Heldout, dict[str, DomainScore], list[str]]:
    """Every prediction, each domain's score, and notes on how they were scored."""
    data, rows = built.data, built.split.test
    labels, domains = data.label.codes[rows], data.domain.codes[rows]
    predicted, confidence = predict_rows(built, rows, temperature)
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
    thumbnails = np.zeros((len(mistakes), _THUMBNAIL_SIDE, _THUMBNAIL_SIDE, 3), np.uint8)
    for thumbnail, row in zip(thumbnails, rows[mistakes].tolist(), strict=True):
        thumbnail[:] = resize(data.images[row], _THUMBNAIL_SIDE).transpose(1, 2, 0)
    heldout = Heldout(
        domains=np.array(data.domains, dtype=str),
        classes=np.array(data.classes, dtype=str),
        row=rows,
        domain=domains,
        group=rows if data.group is None else data.group.codes[rows],
        label=labels,
        predicted=predicted,
        confidence=confidence,
        mistakes=mistakes,
        mistake_paths=np.array([data.paths[row] for row in rows[mistakes]], dtype=str),
        thumbnails=thumbnails,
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
