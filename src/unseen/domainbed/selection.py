"""The protocol's three rules for choosing a configuration and a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from unseen.support.errors import unknown_name

TRAINING_DOMAIN = "training-domain"
LEAVE_ONE_OUT = "leave-one-out"
ORACLE = "oracle"


@dataclass(frozen=True)
class Checkpoint:
    """Accuracies by domain number; None where a split has no image."""

    folder: Path
    step: int
    inside: list[float | None]
    outside: list[float | None]


Runs = Mapping[frozenset[int], Sequence[Checkpoint]]
"""One configuration's checkpoints in one trial, by the domains held out."""


@dataclass(frozen=True)
class Pick:
    configuration: int
    checkpoint: Checkpoint
    validation: float
    accuracy: float


def select(rule: str, configurations: Mapping[int, Runs], target: int) -> Pick | None:
    """Ties go to the earliest checkpoint and, as in DomainBed, to the last configuration."""
    picks = [
        Pick(number, checkpoint, validation, accuracy)
        for number, runs in configurations.items()
        for checkpoint in runs.get(frozenset({target}), ())
        if (validation := RULES[rule].validation(checkpoint, runs, target)) is not None
        and (accuracy := checkpoint.inside[target]) is not None
    ]
    return max(
        picks,
        key=lambda pick: (pick.validation, pick.configuration, -pick.checkpoint.step),
        default=None,
    )


def needed_holdouts(rule: str, target: int, domains: int) -> list[frozenset[int]]:
    """The runs that a rule needs of each configuration."""
    others = range(domains) if rule == LEAVE_ONE_OUT else ()
    return [frozenset({target}), *(frozenset({target, o}) for o in others if o != target)]


def _on_training_domains(checkpoint: Checkpoint, runs: Runs, target: int) -> float | None:
    scores = [s for d, s in enumerate(checkpoint.outside) if d != target and s is not None]
    return fmean(scores) if scores else None


def _on_left_out_domains(checkpoint: Checkpoint, runs: Runs, target: int) -> float | None:
    scores = []
    for source in sorted(set(range(len(checkpoint.inside))) - {target}):
        at_step = {c.step: c.inside[source] for c in runs.get(frozenset({target, source}), ())}
        if (score := at_step.get(checkpoint.step)) is None:
            return None
        scores.append(score)
    return fmean(scores)


def _on_the_target(checkpoint: Checkpoint, runs: Runs, target: int) -> float | None:
    last = max(reversed(runs[frozenset({target})]), key=lambda other: other.step)
    return checkpoint.outside[target] if checkpoint is last else None


@dataclass(frozen=True)
class SelectionRule:
    title: str
    validation: Callable[[Checkpoint, Runs, int], float | None]


RULES = {
    TRAINING_DOMAIN: SelectionRule("selected by training-domain validation", _on_training_domains),
    LEAVE_ONE_OUT: SelectionRule(
        "selected by leave-one-domain-out validation", _on_left_out_domains
    ),
    ORACLE: SelectionRule("selected by the ORACLE, which sees the held-out labels", _on_the_target),
}


def checked_rules(selection: Sequence[str]) -> list[str]:
    """The rules named, or all three."""
    for rule in selection:
        if rule not in RULES:
            raise unknown_name("selection rule", rule, RULES)
    return list(dict.fromkeys(selection or RULES))
