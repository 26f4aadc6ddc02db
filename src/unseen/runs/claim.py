"""Claiming a run's folder: one command at a time, and only for the run that it holds."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unseen.core.settings import MACHINE_SETTINGS
from unseen.data.dataset import Dataset
from unseen.runs.stored import CONFIG, FORMAT, METRICS, RESULT, Config, DataRecord, StoredRun
from unseen.support.errors import UserError, listing
from unseen.support.files import remove_partial_files
from unseen.support.version import __version__
from unseen.training.plan import Plan

_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "numpy", "pillow")
_WOULD_BE_OVERWRITTEN = (METRICS, RESULT, "model.safetensors", "README.md", "results.csv")


@contextmanager
def claimed(folder: Path, way_out: str = "choose another --out") -> Iterator[None]:
    """Hold the folder's lock. The system frees it when a process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another command is writing to {folder}. Wait for it, or {way_out}."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Make it writable, or {way_out}."
        ) from error
    with held:
        remove_partial_files(folder)
        yield


def config_of(data: Dataset, plan: Plan) -> Config:
    record = DataRecord(
        name=data.name,
        fingerprint=data.fingerprint,
        origin=data.origin,
        benchmark=data.benchmark,
        estimated_domains=data.estimated_domains,
        counts={
            domain: {name: n for name, n in zip(data.classes, row, strict=True) if n}
            for domain, row in zip(data.domains, data.counts().tolist(), strict=True)
        },
        problems=[asdict(problem) for problem in data.problems],
    )
    config = Config(
        format=FORMAT,
        method=plan.name,
        recipe=plan.recipe,
        holdout=list(plan.holdout),
        seed=plan.seed,
        settings=asdict(plan.settings),
        options=plan.options,
        overrides=plan.overrides,
        data=record,
        versions=_versions(),
        tags=plan.tags,
    )
    return json.loads(json.dumps(config))  # as it will be read back: tuples become lists


def require_same_run(data: Dataset, plan: Plan, folder: Path) -> None:
    """Refuse a folder that holds another run, or files that this one would overwrite."""
    if not (folder / CONFIG).exists():
        if taken := [name for name in _WOULD_BE_OVERWRITTEN if (folder / name).exists()]:
            raise UserError(f"{folder} already holds {listing(taken)}. Choose another --out.")
        return
    stored = StoredRun(folder).config
    way_out = "Choose another --out, or delete that folder to start again."
    if stored["data"]["fingerprint"] != data.fingerprint:
        raise UserError(
            f"The data is not what the run in {folder} began with: images or labels have "
            f"changed. {way_out}"
        )
    then, now = _identity(stored), _identity(config_of(data, plan))
    if stored["method"] == plan.name != stored["recipe"]:  # each side has only what was given
        given = sorted({*then, *now})
        then, now = ({key: side.get(key, "not set") for key in given} for side in (then, now))
    # A setting that a later release added is not in `then`, and is no difference.
    if changed := [
        f"{k} was {then[k]}, is {now[k]}" for k in then if now.get(k, then[k]) != then[k]
    ]:
        raise UserError(f"{folder} holds a run with other settings: {listing(changed)}. {way_out}")


def _identity(config: Mapping[str, Any]) -> dict[str, Any]:
    identity = {
        "method": "+".join(sorted(config["method"].split("+"))),
        "holdout": config["holdout"],
        "seed": config["seed"],
        "preset": config["settings"]["preset"],
    }
    if config["method"] != config["recipe"]:  # a chosen recipe follows from what the user gave
        given = config["overrides"].items()
        return identity | {k: v for k, v in given if k not in MACHINE_SETTINGS}
    identity |= {k: v for k, v in config["settings"].items() if k not in MACHINE_SETTINGS}
    for method, options in config["options"].items():
        identity |= {f"{method}.{name}": value for name, value in options.items()}
    return identity


@cache
def _versions() -> dict[str, str]:
    return {"unseen": __version__, **{name: metadata.version(name) for name in _LIBRARIES}}
