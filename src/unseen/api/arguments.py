"""The arguments that the public functions share, in the forms that the layers below take."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import datetime
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from platformdirs import user_data_path

from unseen.data.dataset import Dataset
from unseen.data.options import DataOptions
from unseen.learners.devices import process_count
from unseen.model.folder import open_model
from unseen.model.model import Model
from unseen.support.errors import UserError, unknown_name
from unseen.support.progress import log, show_messages

Names = str | int | Iterable[str | int]
Place = str | os.PathLike[str]


def names_in(names: Names | None) -> list[str]:
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def check_reading(reading: Mapping[str, Any]) -> None:
    """Arguments that a function does not name itself must be those of `load_data`."""
    known = [field.name for field in fields(DataOptions)]
    for name in reading:
        if name not in known:
            raise TypeError(str(unknown_name("argument", name, known)))


def reading_for(model: Model, data: Any, reading: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that read a site's labels as the model's own were read."""
    about, is_loaded = model.about, isinstance(data, Dataset)
    asked = data.target if is_loaded else reading.get("target") or about.target
    if asked != about.target:
        raise UserError(
            f"This model predicts --target {about.target}, and the data is read as {asked}. "
            + (f"Load it with target={about.target!r}." if is_loaded else "Leave --target out.")
        )
    own = {"target": about.target, "grades": about.grades, "rename": about.grades and about.renames}
    given = {name: value for name, value in reading.items() if name not in own or value is not None}
    return {name: value for name, value in own.items() if value and not is_loaded} | given


def out_folder(out: Place | None, executor: str = "local") -> Path:
    """Without `out`, a new folder in the user's data folder, where nothing is cleared away."""
    if out is not None:
        return Path(out)
    if executor != "local" or process_count() > 1:
        raise UserError("Work on several machines or under torchrun needs a shared `out` folder.")
    kept = user_data_path("unseen", ensure_exists=True)
    folder = Path(mkdtemp(prefix=f"{datetime.now():%Y-%m-%d-%H%M-}", dir=kept))
    show_messages()
    log.info("Writing to %s, which is kept. Give out= to choose the folder.", folder)
    return folder


def model_of(model: Model | Place, device: str | None) -> Model:
    """A folder is loaded onto the best device. A model stays where it is, unless one is named."""
    show_messages()
    if isinstance(model, str | os.PathLike):
        return open_model(model, device or "auto")
    if isinstance(inner := getattr(model, "model", model), Model):  # `load_model` wraps it
        return inner.on(device) if device else inner
    raise UserError(
        f"A {type(model).__name__} is no model. Give a run's folder, the result of `train` or "
        "`load_model`, or a fitted Classifier's `model_`."
    )
