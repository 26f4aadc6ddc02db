"""`auto`: what was asked of it, the candidates that can run, and the plan that it settles on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unseen.data.dataset import Dataset
from unseen.learners.registry import AUTO
from unseen.learners.settings import DECISION_SETTINGS, MACHINE_SETTINGS
from unseen.learners.variants import parse_variant
from unseen.presets import default_preset, preset_named
from unseen.presets.preset import PLAIN, Candidate
from unseen.runs.claim import require_same_run
from unseen.runs.plan import Plan
from unseen.runs.record import Choice, RunRecord
from unseen.runs.stored import CONFIG, StoredRun
from unseen.study.auto.trials import planned_trials, trial_scores
from unseen.study.folds import folds_of
from unseen.study.planning import make_plan, redraws_images, replanned
from unseen.study.run import on_one_process, run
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

    def as_chosen_in(self, record: RunRecord) -> "Shortlist":
        """With the choice of a stored run of the same fold, which new trials might not repeat."""
        stored, asked = Plan.of(record), self.asked
        if not (self.candidates and stored.choice):
            return self
        # What the user gave is asked again, as a run's folder holds no path of a backbone.
        names = {*MACHINE_SETTINGS, *DECISION_SETTINGS, "intended_use"}
        names |= asked.overrides.keys() & {"backbone", "weights"}
        now = {name: getattr(asked.settings, name) for name in names}
        stored = replace(stored, settings=replace(stored.settings, **now))
        return Shortlist(_settled(asked, stored, stored.choice))


def shortlist(
    data: Dataset,
    method: str,
    *,
    holdout: Sequence[str] = (),
    seed: int = 0,
    preset: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Shortlist:
    """Plan a method, or each of `auto`'s candidates. What the user set wins over their values."""
    variant, preset = parse_variant(method), preset or default_preset(data.benchmark)
    given = {**(overrides or {}), **variant.values}

    def plan(recipe: str, values: Mapping[str, Any]) -> Plan:
        fold: dict[str, Any] = {"holdout": holdout, "seed": seed, "preset": preset}
        made = make_plan(data, recipe, defaults=defaults, overrides=values, **fold)
        return replace(made, variant=variant if variant.values else None)

    if variant.recipe != AUTO:
        return Shortlist(plan(variant.recipe, given))
    given = {key: value for key, value in given.items() if "." not in key}
    plans: dict[str, Plan] = {}
    for candidate in preset_named(preset).candidates:
        if data.target != "class":
            candidate = replace(
                candidate, name=candidate.name.replace("discriminant", "regression")
            )
        if data.target == "number":
            if redraws_images(candidate.recipe):
                continue
            values = {key: value for key, value in candidate.values.items() if key != "augment"}
            name = (
                candidate.name
                if values == candidate.values
                else f"{candidate.recipe}, unaltered images"
            )
            candidate = replace(candidate, name=name, values=values)
        with suppress(Unsuitable):
            planned = plan(candidate.recipe, candidate.values | given)
            lacks_colour = candidate.needs_colour and planned.settings.channels == 1
            # The user's values can make two candidates one.
            if not lacks_colour and all(planned.learning != p.learning for p in plans.values()):
                plans[_true_name(candidate, given)] = planned
    if not holdout and len(plans) > 1 and len(data.domains) > 1:
        plans = _as_compared(data, plans)
    plans = plans or {PLAIN.name: plan(PLAIN.recipe, given)}
    first = next(iter(plans.values()))
    given = {key: value for key, value in first.overrides.items() if key in given}
    return Shortlist(replace(first, alias=AUTO, overrides=given), plans)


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

    def settle() -> Plan:
        begun = (folder / CONFIG).exists()
        return choose(data, wanted.as_chosen_in(StoredRun(folder).record) if begun else wanted)

    plan = wanted.asked
    with explained():
        if wanted.candidates and not StoredRun(folder).finished:
            require_same_run(plan.record(data), folder)
            plan = on_one_process(plan, settle)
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


def _settled(asked: Plan, chosen: Plan, choice: Choice | None) -> Plan:
    return replace(
        asked, recipe=chosen.recipe, settings=chosen.settings, options=chosen.options, choice=choice
    )


def _true_name(candidate: Candidate, given: Mapping[str, Any]) -> str:
    """The name must not promise what the user's values have taken away."""
    changed = [f"{k}={given[k]}" for k, v in candidate.values.items() if given.get(k, v) != v]
    return f"{candidate.name}, but {', '.join(changed)}" if changed else candidate.name
