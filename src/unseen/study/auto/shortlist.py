"""`auto`: what was asked of it, the candidates that can run, and the plan that it settles on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unseen.data.dataset import Dataset
from unseen.deep.training.device import join_team, pick_device
from unseen.deep.training.rebuild import stored_plan
from unseen.deep.training.run import run
from unseen.learners.registry import AUTO
from unseen.learners.settings import MACHINE_SETTINGS
from unseen.learners.variants import parse_variant
from unseen.presets import preset_named
from unseen.presets.preset import PLAIN, Candidate
from unseen.runs.claim import require_same_run
from unseen.runs.folds import folds_of
from unseen.runs.plan import Plan, make_plan, replanned
from unseen.runs.record import Choice
from unseen.runs.stored import CONFIG, StoredRun
from unseen.study.auto.trials import planned_trials, trial_scores
from unseen.support.errors import Unsuitable, UserError, listing
from unseen.support.faults import explained
from unseen.support.progress import log

_CLEAR_GAIN = 0.003


@dataclass(frozen=True)
class Shortlist:
    """The plans that could answer one request. A method that the user names is the only one."""

    asked: Plan
    """What the run is known by before anything is chosen: its name, fold, seed and user's values.
    Its recipe is the likeliest."""
    candidates: Mapping[str, Plan] | None = None

    def with_seed(self, seed: int) -> "Shortlist":
        return replace(self, asked=replace(self.asked, seed=seed))

    def with_notes(self, notes: Sequence[str]) -> "Shortlist":
        return replace(self, asked=replace(self.asked, notes=(*notes, *self.asked.notes)))


def shortlist(
    data: Dataset,
    method: str,
    *,
    holdout: Sequence[str] = (),
    seed: int = 0,
    preset: str | None = None,
    edition: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Shortlist:
    """Plan a method, or each of `auto`'s candidates. What the user set wins over their values."""
    if (variant := parse_variant(method)).values:
        values = {**(overrides or {}), **variant.values}
        found = shortlist(
            data,
            variant.recipe,
            holdout=holdout,
            seed=seed,
            preset=preset,
            edition=edition,
            overrides=values,
        )
        return replace(found, asked=replace(found.asked, variant=variant))
    method = variant.recipe

    def plan(recipe: str, values: Mapping[str, Any]) -> Plan:
        return make_plan(
            data,
            recipe,
            holdout=holdout,
            seed=seed,
            preset=preset,
            edition=edition,
            overrides=values,
        )

    if method != AUTO:
        return Shortlist(plan(method, overrides or {}))
    plain = plan(PLAIN.recipe, overrides or {})
    settings, given = plain.settings, plain.overrides
    plans: dict[str, Plan] = {}
    for candidate in preset_named(settings.preset, settings.edition).candidates:
        if settings.channels == 3 or not candidate.needs_colour:
            with suppress(Unsuitable):
                planned = plan(candidate.recipe, candidate.values | given)
                # The user's values can make two candidates one.
                if all(planned.learning != other.learning for other in plans.values()):
                    plans[_true_name(candidate, given)] = planned
    if not holdout and len(plans) > 1 and len(data.domains) > 1:
        plans = _as_compared(data, plans)
    plans = plans or {PLAIN.name: plain}
    return Shortlist(replace(next(iter(plans.values())), alias=AUTO, overrides=given), plans)


def _as_compared(data: Dataset, plans: dict[str, Plan]) -> dict[str, Plan]:
    """The candidates that a comparison could choose, with a source fewer. No other was scored."""
    for fold in folds_of(data, (), None):
        held_out = {}
        for name, plan in plans.items():
            with suppress(UserError):
                held_out[name] = replanned(data, plan, fold)
        if held_out:
            scored = planned_trials(data, held_out)[1] or list(held_out)[:1]
            return {name: plans[name] for name in scored}
    return plans


def carry_out(data: Dataset, wanted: Shortlist, folder: Path) -> StoredRun:
    """Choose if need be, and train into `folder`."""
    plan, candidates = wanted.asked, wanted.candidates
    with explained():
        if candidates and not StoredRun(folder).finished:
            require_same_run(plan.record(data), folder)
            begun = (folder / CONFIG).exists()
            plan = join_team(pick_device(plan.settings.device)).by_leader(
                lambda: _as_begun(wanted.asked, folder) if begun else choose(data, wanted)
            )
        return run(data, plan, folder)


def choose(data: Dataset, wanted: Shortlist) -> Plan:
    """The first candidate that no other clearly beats with source domains held out in turn."""
    if not wanted.candidates:
        return wanted.asked
    scores = trial_scores(data, wanted.candidates)
    if scores and (untried := [name for name in wanted.candidates if name not in scores]):
        log.info("auto has too few source domains to try %s.", listing(untried))
    good = [name for name, score in scores.items() if score >= max(scores.values()) - _CLEAR_GAIN]
    chosen = next(iter(good or wanted.candidates))
    choice = Choice(chosen=chosen, candidates=scores)
    return _settled(wanted.asked, wanted.candidates[chosen], choice)


def _as_begun(asked: Plan, folder: Path) -> Plan:
    """The plan that an unfinished run chose. Trials on another machine might choose another."""
    machine = {name: getattr(asked.settings, name) for name in MACHINE_SETTINGS}
    begun = stored_plan(StoredRun(folder))
    begun = replace(begun, settings=replace(begun.settings, **machine))
    return _settled(asked, begun, Choice(**StoredRun(folder).record.tags["choice"]))


def _settled(asked: Plan, chosen: Plan, choice: Choice) -> Plan:
    return replace(
        asked, recipe=chosen.recipe, settings=chosen.settings, options=chosen.options, choice=choice
    )


def _true_name(candidate: Candidate, given: Mapping[str, Any]) -> str:
    """The name must not promise what the user's values have taken away."""
    changed = [f"{k}={given[k]}" for k, v in candidate.values.items() if given.get(k, v) != v]
    return f"{candidate.name}, but {', '.join(changed)}" if changed else candidate.name
