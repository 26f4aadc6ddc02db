"""Finding the data that a stored run was trained on."""

from collections.abc import Sequence
from pathlib import Path

from unseen.data.dataset import Dataset
from unseen.data.images.intensity import IntensityRule
from unseen.data.intensity import decoded_with
from unseen.data.load import load_data
from unseen.runs.private import anonymised
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError


def as_known_to(runs: Sequence[StoredRun], data: Dataset) -> Dataset:
    """The data in the form in which these runs, and any that join them, record it."""
    if old := {run.record.data.fingerprint for run in runs if run.is_old}:
        as_then = decoded_with(data, IntensityRule.per_image())
        if as_then.fingerprint in old:
            return as_then
    return anonymised(data)


def stored_data(run: StoredRun, source: object = None) -> Dataset:
    """From `source`, if it has moved."""
    record = run.record.data
    arguments = dict(record.origin or {})
    if source is not None:
        arguments["source"] = source
        if not Path(arguments.get("image_root", ".")).is_dir():  # the images have moved too
            del arguments["image_root"]
    if "source" not in arguments:
        raise UserError(
            f"{run.folder} does not say where its data is. Give it with --data, or in Python as "
            "the result of `load_data`."
        )
    data = source if isinstance(source, Dataset) else load_data(**arguments)
    data = as_known_to([run], data)
    if data.fingerprint != record.fingerprint:
        raise UserError(
            f"The data is not what {run.folder} was trained on: images or labels have changed. "
            "Give the original with --data."
        )
    return data
