"""Fitting work into a time limit: what to give up, and remembering it for a continued run."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from unseen.data.dataset import Dataset
from unseen.data.splits import sample_of
from unseen.learners.devices import process_count
from unseen.presets import preset_named
from unseen.runs.stored import find_runs
from unseen.study.auto.shortlist import Shortlist
from unseen.study.executors.base import Executor
from unseen.study.time_estimate import forecast, passes_for, seconds_of_runs
from unseen.support.deadline import Deadline
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, write_json
from unseen.support.progress import duration, log
from unseen.support.records import read_validated

FORMAT = 1
TIME_LIMIT = "time-limit.json"
_SHARE_PLANNED = 0.85
"""Of the time that is left. Forecasts err, and machines have other work."""
_MOST_FOR_SEEDS = 0.25
"""The share of the time that runs on frozen features may take from the images."""
_ENOUGH_OF_A_CLASS, _FEWEST_STEPS = 8, 50

Planner = Callable[[Mapping[str, Any], int], Sequence[Shortlist]]
"""All the runs, given further settings and the number of seeds."""


class Cuts(BaseModel):
    """What a time limit gave up."""

    format: int = FORMAT
    seconds: float | None = None
    """None where there is no limit."""
    request: str | None = None
    """A hash of the data and the runs for which it was decided."""
    settings: dict[str, Any] = {}
    seeds: int | None = None
    given_up: dict[str, str] = {}
    """In words, by the kind of saving."""

    def runs(self, planner: Planner, seeds: int) -> list[Shortlist]:
        runs = planner(self.settings, self.seeds or seeds)
        # Seeds can be added later, and are no fact about one run.
        losses = [words for kind, words in self.given_up.items() if kind != "seeds"]
        return [wanted.with_notes([self._told(losses)] if losses else []) for wanted in runs]

    def _told(self, losses: Iterable[str]) -> str:
        listed = "; ".join(losses) or "nothing"
        return f"The time limit of {duration(self.seconds or 0)} gave up {listed}."

    def remember(self, out: Path) -> None:
        if self.seconds is not None:
            log.info("%s", self._told(self.given_up.values()))
            write_json(out / TIME_LIMIT, self.model_dump())

    def without(self, kind: str, words: str, **settings: Any) -> "Cuts":
        changed = {"settings": self.settings | settings, "given_up": self.given_up | {kind: words}}
        return self.model_copy(update=changed)


def cuts_for(
    data: Dataset,
    planner: Planner,
    seeds: int,
    deadline: Deadline | None,
    out: Path,
    executor: Executor | None = None,
) -> Cuts:
    """What the work in `out` began with, or else the least that must go to meet the deadline.

    With no `executor`, the work is one run in this process.
    """
    if deadline and process_count() > 1:
        raise UserError("--time-limit cannot be used under torchrun. Give --steps instead.")
    path, begun = out / TIME_LIMIT, bool(find_runs([out]))
    if path.exists():
        stored = read_validated(path, Cuts, FORMAT)
        if begun and not deadline:  # the runs must stay alike, but there is time for every seed
            kept = {kind: words for kind, words in stored.given_up.items() if kind != "seeds"}
            return stored.model_copy(update={"seeds": None, "given_up": kept})
        same_limit = deadline and deadline.seconds == stored.seconds
        if same_limit and (begun or stored.request in (None, _request(data, planner))):
            return stored
        if begun:
            raise UserError(
                f"The work in {out} began with --time-limit {stored.seconds or 0:g}s, which "
                "decided its settings. Repeat that limit, or choose another --out."
            )
        path.unlink()
    if deadline and begun:
        log.warning("%s began without a time limit, so it continues without one.", out)
    if begun or not deadline:
        return Cuts()
    return _CutPlanner(data, planner, seeds, deadline, executor).decide()


def _request(data: Dataset, planner: Planner) -> str:
    plans = (wanted.asked for wanted in planner({}, 1))
    return fingerprint(data.fingerprint, [(p.name, p.holdout, p.learning) for p in plans])


class _CutPlanner:
    """Gives up what costs the least accuracy first, and no setting that the user gave."""

    def __init__(
        self,
        data: Dataset,
        planner: Planner,
        seeds: int,
        deadline: Deadline,
        executor: Executor | None,
    ) -> None:
        self._data, self._planner, self._seeds, self._deadline = data, planner, seeds, deadline
        self._executor = executor
        self._planned: dict[str, list[Shortlist]] = {}
        self._first = self._runs(Cuts())[0].asked

    def decide(self) -> Cuts:
        cuts = Cuts(seconds=self._deadline.seconds, request=_request(self._data, self._planner))
        cuts, seconds = (self._frozen if self._first.settings.frozen else self._trained)(cuts)
        if seconds > self._deadline.seconds_left:
            log.warning(
                "Even the least useful work needs about %s more, so the time limit will be missed.",
                duration(seconds),
            )
        return cuts

    def _frozen(self, cuts: Cuts) -> tuple[Cuts, float]:
        settings = self._first.settings
        savings = [
            saving
            for saving in preset_named(settings.preset).savings
            if saving.values.keys().isdisjoint(self._first.overrides)
            and any(
                getattr(wanted.asked.settings, key) != value
                for key, value in saving.values.items()
                for wanted in self._runs(cuts)
            )
        ]
        for saving in savings:
            if not saving.last_resort and not self._fits(cuts):
                cuts = cuts.without(saving.kind, saving.words, **saving.values)
        thinned, seconds = self._with_fewer_images(cuts)
        for saving in savings:
            if saving.last_resort and seconds > self._room:
                cuts = cuts.without(saving.kind, saving.words, **saving.values)
                thinned, seconds = self._with_fewer_images(cuts)
        return thinned, seconds

    def _with_fewer_images(self, cuts: Cuts) -> tuple[Cuts, float]:
        data, whole = self._data, passes_for(self._data, self._runs(cuts))

        def thinned(seconds: float) -> Cuts:
            if whole.seconds <= seconds or "most_images" in self._first.overrides:
                return cuts
            most = self._most_images(cuts, seconds)
            used = int(sample_of(data, most).sum())
            words = f"{len(data) - used:,} of the {len(data):,} images"
            return cuts.without("images", words, most_images=most) if used < len(data) else cuts

        runs = self._seconds_of(self._runs(thinned(self._room)))
        spare = max(self._room * _MOST_FOR_SEEDS, self._room - whole.seconds)
        if self._seeds > 1 and runs > spare:
            cuts = self._with_one_seed(cuts)
            runs = self._seconds_of(self._runs(thinned(self._room)))
        chosen = thinned(self._room - runs)
        return chosen, runs + passes_for(data, self._runs(chosen)).seconds

    def _most_images(self, cuts: Cuts, seconds: float) -> int:
        """The largest sample of a domain whose features take no longer, nearly."""
        plan = self._runs(cuts)[0].asked
        enough = _ENOUGH_OF_A_CLASS * len(self._data.classes)
        too_many = int(self._data.counts().sum(1).max())
        while too_many > max(1.05 * enough, enough + 1):
            most = math.isqrt(enough * too_many - 1) + 1
            thinned = replace(plan, settings=replace(plan.settings, most_images=most))
            fits = passes_for(self._data, [Shortlist(thinned)]).seconds <= seconds
            enough, too_many = (most, too_many) if fits else (enough, min(most, too_many - 1))
        return enough

    def _trained(self, cuts: Cuts) -> tuple[Cuts, float]:
        seconds = self._seconds_of(self._runs(cuts))
        if seconds > self._room and self._seeds > 1:
            cuts = self._with_one_seed(cuts)
            seconds = self._seconds_of(self._runs(cuts))
        steps = whole = self._first.settings.steps
        may_shorten = {"steps", "epochs"}.isdisjoint(self._first.overrides)
        while may_shorten and seconds > self._room and steps > _FEWEST_STEPS:
            steps = max(_FEWEST_STEPS, int(0.8 * steps * self._room / seconds))
            words = f"{whole - steps:,} of the {whole:,} steps"
            cuts = cuts.without("steps", words, steps=steps)
            seconds = self._seconds_of(self._runs(cuts))
        return cuts, seconds

    def _with_one_seed(self, cuts: Cuts) -> Cuts:
        words = f"{self._seeds - 1} of the {self._seeds} seeds"
        return cuts.without("seeds", words).model_copy(update={"seeds": 1})

    def _fits(self, cuts: Cuts) -> bool:
        runs = self._runs(cuts)
        passes = passes_for(self._data, runs).seconds
        return passes <= self._room and passes + self._seconds_of(runs) <= self._room

    def _seconds_of(self, runs: Sequence[Shortlist]) -> float:
        if self._executor is None:
            return seconds_of_runs(self._data, runs)
        return forecast(self._data, runs, self._executor).seconds

    def _runs(self, cuts: Cuts) -> Sequence[Shortlist]:
        if (key := repr((cuts.settings, cuts.seeds))) not in self._planned:
            self._planned[key] = cuts.runs(self._planner, self._seeds)
        return self._planned[key]

    @property
    def _room(self) -> float:
        return _SHARE_PLANNED * self._deadline.seconds_left
