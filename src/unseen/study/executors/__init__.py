"""Where a sweep's runs happen: on this machine, on Ray, or on Slurm."""

import re
from importlib import import_module

from unseen.study.executors.base import Executor
from unseen.support.errors import UserError, unknown_name

_CLASSES = {"local": "LocalExecutor", "ray": "RayExecutor", "slurm": "SlurmExecutor"}


def executor_for(choice: str, workers: int | None) -> Executor:
    """The executor for a text such as "slurm:partition=gpu,time=120". Nothing is started yet."""
    if workers is not None and workers < 1:
        raise UserError("--workers must be at least 1.")
    name, _, listed = choice.strip().partition(":")
    if name not in _CLASSES:
        raise unknown_name("executor", name, _CLASSES)
    options = {}
    # A comma that no `key=` follows belongs to the value, as in partition=short,long.
    for assignment in re.split(r",\s*(?=[\w-]+=)", listed) if listed else ():
        key, _, value = assignment.partition("=")
        if not value.strip():
            raise UserError(f"--executor takes {name}:key=value,key=value, not {choice!r}.")
        options[key.strip()] = value.strip()
    return getattr(import_module(f"{__name__}.on_{name}"), _CLASSES[name])(workers, options)
