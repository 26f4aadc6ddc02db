"""Scoring a saved model on labelled data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unseen.data.checks import ABOUT_TRAINING, warn_of
from unseen.data.dataset import Dataset
from unseen.data.names import name_key
from unseen.inference.batches import infer
from unseen.inference.metrics import score
from unseen.inference.model import Model
from unseen.support.errors import UserError, listing, unknown_name
from unseen.support.progress import log, progress

FORMAT = 1


def evaluate(
    model: Model, data: Dataset, *, domains: Sequence[str] = (), positive: str | None = None
) -> dict[str, Any]:
    """Scores over all the images, under `domains` for each, and under `worst` for the lowest."""
    warn_of(problem for problem in data.problems if problem.kind not in ABOUT_TRAINING)
    codes = sorted(set(map(data.domain_index, domains)) or range(len(data.domains)))
    by_domain = {data.domains[code]: np.flatnonzero(data.domain.codes == code) for code in codes}
    rows = np.concatenate(list(by_domain.values()))
    names, truth = _match_classes(model.classes, data, rows)
    index, threshold = _operating_point(model, positive)

    probabilities = np.zeros((len(data), len(model.classes)), np.float32)
    unfamiliar = np.zeros(len(data), bool)
    with progress("Evaluating", len(rows)) as advance:
        for members in by_domain.values():
            found = infer(model, data.images.__getitem__, members.tolist(), advance)
            for error in found.unreadable.values():
                raise error
            probabilities[members], unfamiliar[members] = found.probabilities, found.unfamiliar

    def scores_of(members: np.ndarray) -> dict[str, Any]:
        share = float(unfamiliar[members].mean()) if model.calibration.familiarity else None
        scores = score(truth[members], probabilities[members], names, index, threshold)
        return scores | {"unfamiliar": share}

    scores = {
        name: {"source": name in model.task.domains, **scores_of(members)}
        for name, members in by_domain.items()
    }
    worst = min(scores, key=lambda name: scores[name]["accuracy"])
    return {
        "format": FORMAT,
        **scores_of(rows),
        "model_classes": model.classes,
        "unknown_classes": {
            names[code]: int(np.sum(truth[rows] == code))
            for code in range(len(model.classes), len(names))
        },
        "positive": None if index is None else names[index],
        "threshold": threshold,
        "domains": scores,
        "worst": {"domain": worst, **scores[worst]},
    }


def _match_classes(
    known: Sequence[str], data: Dataset, rows: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The model's classes followed by the unknown ones, and each image's position among them."""
    names, positions = list(known), np.zeros(len(data.classes), int)
    present = np.unique(data.label.codes[rows])
    for code in present:
        name = data.classes[code]
        alike = [name] if name in known else [c for c in known if name_key(c) == name_key(name)]
        if len(alike) != 1:
            names.append(name)
        positions[code] = names.index(alike[0] if len(alike) == 1 else name)
    unknown = names[len(known) :]
    if len(unknown) == len(present):
        raise UserError(
            f"None of the data's classes ({listing(unknown)}) is among the model's "
            f"({listing(known)}). Classes are matched by name, so name them as in training."
        )
    if unknown:
        log.warning(
            "The model has no class %s: those images count as mistakes. If it knows them by "
            "other names, give those in a --config file, as in `rename: {vogel: bird}`.",
            listing(unknown),
        )
    return names, positions[data.label.codes]


def _operating_point(model: Model, positive: str | None) -> tuple[int | None, float | None]:
    """For two classes: the positive one, and the threshold on its probability."""
    classes, threshold = model.classes, model.calibration.threshold
    if len(classes) != 2:
        if positive is not None:
            raise UserError(
                f"--positive is for two classes, and this model has {len(classes)}. "
                "With --json, each class's sensitivity and specificity is under `classes`."
            )
        return None, None
    if positive not in (None, *classes):
        raise unknown_name("class", str(positive), classes)
    if positive == classes[0]:
        return 0, None if threshold is None else 1 - threshold
    return 1, threshold
