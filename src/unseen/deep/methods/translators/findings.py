"""Did the translator work? Scores from cheap judges, a picture, and warnings."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.data.checks import beyond_chance
from unseen.deep.core import Sources, Task
from unseen.deep.methods.translators.pictures import feature_scatter, translation_grid
from unseen.deep.methods.translators.sample import Cells, read, shrink
from unseen.deep.methods.translators.translator import Translate
from unseen.support.files import atomic, read_versioned, write_json
from unseen.support.progress import log

FORMAT = 1

_ROWS = 1250
_PROBE_EVERY = 5
_PROBES_AT_ONCE = 32
_JUDGED_SIDE = 14
_LEAST_CHANGE = 0.03
_LABEL_SHIFT = 0.1


@dataclass(frozen=True)
class Scores:
    """Fractions of probes: source examples that the judges were not fitted on."""

    probes: int
    label_kept: float
    """Translations in which the class judge finds the original's label."""
    label_real: float
    """The same for the untranslated probes, which is as well as this judge can do."""
    destination_reached: float
    source_kept: float
    """Translations that the domain judge still assigns to their source."""
    domain_real: float
    change: float
    """The mean change in a probe, relative to the mean difference between two of them."""


def record_findings(
    method: str, translate: Translate, sources: Sources, task: Task, fitted: dict[str, Any]
) -> None:
    """Write translations.json into the run's folder, and translations.png beside it."""
    rows = Cells(sources.labels, sources.domains).sample(_ROWS)
    # Ordered by cell, so that the probes come from all of them.
    rows = rows[np.lexsort((sources.labels[rows], sources.domains[rows]))]
    probes = rows[::_PROBE_EVERY]
    scores = _score(translate, sources, np.setdiff1d(rows, probes), probes, len(task.domains))
    draw = translation_grid if task.inputs == "pixels" else feature_scatter
    record = _record_path(sources.folder, method)
    picture = sources.pictures / f"{record.stem}.png"
    try:
        with atomic(picture) as scratch:
            draw(translate, sources, probes, task.domains).save(scratch)
    except OSError as error:  # the run's folder may be the only one that can be written to
        log.warning("Cannot write %s: %s.", picture, error.strerror)
    heading = {"format": FORMAT, "method": method, "domains": list(task.domains)}
    write_json(record, {**heading, **asdict(scores), "fitted": fitted})

    if scores.change < _LEAST_CHANGE:
        fault = "returns its input almost unchanged, so the penalty does next to nothing"
    elif _stays_home(scores, len(task.domains)):
        fault = "returns much the same as its input: translations still look like their source"
    else:
        return
    sources.warn(
        f"The translator of {method} {fault}. See {picture.name}, beside the run's folder. "
        "The domains may differ in a way that it has not learned or cannot express."
    )


def warn_of_label_shift(sources: Sources, task: Task) -> None:
    """Warn if class frequencies differ between domains both markedly and beyond chance."""
    counts = Cells(sources.labels, sources.domains).counts
    domains = np.flatnonzero(counts.any(1))
    counts = counts[domains][:, counts.any(0)]
    frequencies = counts / counts.sum(1, keepdims=True)
    distances = np.abs(frequencies - frequencies.mean(0)).sum(1) / 2
    if distances.max() >= _LABEL_SHIFT and beyond_chance(counts, 0.01):
        sources.warn(
            "Class frequencies differ between the source domains, most in "
            f"{task.domains[domains[distances.argmax()]]}. No representation can then be fully "
            "domain-invariant (DIR's Theorem 1), though DIR can still align each class."
        )


def _score(
    translate: Translate, sources: Sources, known: np.ndarray, probes: np.ndarray, domains: int
) -> Scores:
    labels, homes = (
        torch.from_numpy(c.astype(np.int64)) for c in (sources.labels, sources.domains)
    )
    source = homes[probes]
    offsets = torch.randint(1, domains, source.shape, generator=torch.Generator().manual_seed(0))
    destination = (source + offsets) % domains
    views, changes, differences = [], [], []
    for part in torch.arange(len(probes)).split(_PROBES_AT_ONCE):
        inputs = sources.inputs(probes[part.numpy()])
        route = (source[part].to(sources.device), destination[part].to(sources.device))
        translated = translate(inputs, *route)
        views.append(_summary(translated.cpu()))
        changes.append((translated - inputs).abs().mean().item())
        differences.append((inputs - inputs.flip(0)).abs().mean().item())

    seen = read(sources, known, _summary)
    asked = torch.cat([read(sources, probes, _summary), *views])
    classes, places = _judge(seen, [labels[known], homes[known]], asked)
    (real_class, new_class), (real_place, new_place) = classes.chunk(2), places.chunk(2)
    return Scores(
        probes=len(probes),
        label_kept=_agreement(new_class, labels[probes]),
        label_real=_agreement(real_class, labels[probes]),
        destination_reached=_agreement(new_place, destination),
        source_kept=_agreement(new_place, source),
        domain_real=_agreement(real_place, source),
        change=sum(changes) / max(sum(differences), 1e-6),
    )


def _summary(inputs: Tensor) -> Tensor:
    return shrink(inputs, _JUDGED_SIDE).flatten(1) if inputs.ndim == 4 else inputs


def _judge(seen: Tensor, answers: list[Tensor], asked: Tensor) -> list[Tensor]:
    """Kernel ridge classifiers, one for each kind of answer, which share one Gaussian kernel."""
    distances = torch.cdist(seen, seen).square()
    bandwidth = distances.mean().clamp(min=1e-6) / 2
    kernel = (-distances / bandwidth).exp() + 0.1 * torch.eye(len(seen))
    targets = [F.one_hot(answer).float() for answer in answers]
    weights = torch.linalg.solve(kernel, torch.cat(targets, dim=1))
    votes = (-torch.cdist(asked, seen).square() / bandwidth).exp() @ weights
    return [vote.argmax(1) for vote in votes.split([t.shape[1] for t in targets], dim=1)]


def _agreement(first: Tensor, second: Tensor) -> float:
    return int((first == second).sum()) / len(first)


def _stays_home(scores: Scores, domains: int) -> bool:
    """Whether the judge tells the domains apart, and translating hardly changes its mind."""
    skill = scores.domain_real - 1 / domains
    return skill > 0.2 and scores.domain_real - scores.source_kept < 0.15 * skill


def _record_path(folder: Path, method: str) -> Path:
    """translations.json, unless another DIR method of the same run has taken that."""
    plain = folder / "translations.json"
    if plain.exists() and read_versioned(plain, FORMAT).get("method") != method:
        return folder / f"translations-{method}.json"
    return plain
