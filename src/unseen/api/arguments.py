"""The arguments that the public functions share, in the forms that the layers below take."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from unseen.data.load import Request
from unseen.deep.training.device import pick_device, process_count
from unseen.model.model import Model, load_model
from unseen.support.errors import UserError, unknown_name
from unseen.support.progress import log, show_messages

Names = str | int | Iterable[str | int]
Place = str | os.PathLike[str]

_kept_until_exit: list[TemporaryDirectory[str]] = []


def names_in(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def check_reading(reading: Mapping[str, Any]) -> None:
    """Arguments that a function does not name itself must be those of `load_data`."""
    known = [field.name for field in fields(Request)]
    for name in reading:
        if name not in known:
            raise TypeError(str(unknown_name("argument", name, known)))


def out_folder(out: Place | None, executor: str = "local") -> Path:
    if out is not None:
        return Path(out)
    if executor != "local" or process_count() > 1:
        raise UserError("Work on several machines or under torchrun needs a shared `out` folder.")
    _kept_until_exit.append(folder := TemporaryDirectory(prefix="unseen-"))
    show_messages()
    log.info("Writing to %s, which is deleted when Python exits. Give out= to keep.", folder.name)
    return Path(folder.name, "out")


def model_of(model: Model | Place, device: str | None) -> Model:
    """A folder is loaded onto the best device. A model stays where it is, unless one is named."""
    show_messages()
    if isinstance(model, Model):
        return model.to(pick_device(device)) if device else model
    if not isinstance(model, str | os.PathLike):
        raise UserError(
            f"A {type(model).__name__} is no model. Give a run's folder, the result of `train` or "
            "`load_model`, or a fitted Classifier's `model_`."
        )
    return load_model(model).to(pick_device(device or "auto"))
