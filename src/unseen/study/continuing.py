"""Work that has begun goes on with the defaults that it began with, whatever today's are."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from unseen.data.dataset import Dataset
from unseen.learners.registry import method_names
from unseen.learners.settings import MACHINE_SETTINGS, MODEL_SETTINGS
from unseen.runs.record import FORMAT, RunRecord
from unseen.runs.stored import StoredRun, identified
from unseen.study.planning import resolved, takes_backbones_size
from unseen.support.errors import UserError

_NOT_CHOSEN_BY_AUTO = (MODEL_SETTINGS - {"width"}) | {
    "intensity",
    "refit",
    "anchored.sites",
    "anchored.own",
}


def begun_defaults(data: Dataset, runs: Iterable[StoredRun], preset: str) -> dict[str, Any]:
    """The values that these runs have by default, and that a new run might not get."""
    records = (run.record for run in identified(runs) if run.record.settings.preset == preset)
    kinds = {(each.method, each.recipe, *sorted(each.overrides)): each for each in records}
    defaults: dict[str, Any] = {}
    for record in kinds.values():
        if set(record.methods) <= set(method_names()):
            with suppress(UserError):  # settings that are now refused
                defaults |= _differences(data, record)
    return defaults


def _differences(data: Dataset, record: RunRecord) -> dict[str, Any]:
    settings, options = resolved(data, record.methods, record.settings.preset, record.overrides)
    now, then = _flat(asdict(settings), options), _flat(asdict(record.settings), record.options)
    keys = (now.keys() & then.keys()) - MACHINE_SETTINGS - record.overrides.keys()
    keys -= {"steps", "eval_every"} if settings.epochs else set()  # which follow the data
    keys -= {"view"} if settings.view == "auto" and record.format >= FORMAT else set()  # likewise
    keys &= _NOT_CHOSEN_BY_AUTO if record.is_auto else keys
    keys = {key for key in keys if _plain(then[key]) != _plain(now[key])}
    keys |= {"image_size"} if takes_backbones_size(record.settings, record.overrides) else set()
    return {key: then[key] for key in keys}


def _flat(settings: dict[str, Any], options: dict[str, dict[str, Any]]) -> dict[str, Any]:
    named = {
        f"{m}.{name}": value for m, values in options.items() for name, value in values.items()
    }
    return settings | named


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value
