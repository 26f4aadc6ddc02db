"""A finished run built again, with its weights and data, for analysis."""

from dataclasses import replace
from pathlib import Path

from unseen.data.dataset import Dataset
from unseen.data.load import load_data
from unseen.deep.tensor_files import load_state, load_tensors
from unseen.deep.training.build import Built, build
from unseen.model.model import MODEL_FILE
from unseen.runs.plan import Plan
from unseen.runs.stored import ANALYSIS_STATE, StoredRun
from unseen.support.errors import UserError


def stored_plan(run: StoredRun, device: str = "auto") -> Plan:
    record = run.record
    settings = replace(record.settings, device=device, precision="auto", compile=False)
    return Plan(
        record.recipe, record.holdout, record.seed, settings, record.options, record.overrides
    )


def stored_data(run: StoredRun, source: object = None) -> Dataset:
    """The data that a run was trained on, from `source` if it has moved."""
    record = run.record.data
    arguments = dict(record.origin or {})
    if source is not None:
        arguments["source"] = source
        if not Path(arguments.get("image_root", ".")).is_dir():  # the images have moved too
            del arguments["image_root"]
    if "source" not in arguments:
        raise UserError(f"{run.folder} was trained on data in memory. Pass that data again.")
    data = source if isinstance(source, Dataset) else load_data(**arguments)
    if data.fingerprint != record.fingerprint:
        raise UserError(
            f"The data is not what {run.folder} was trained on: images or labels have changed. "
            "Give the original with --data."
        )
    return data


def reopen(run: StoredRun, data: Dataset, device: str = "auto") -> Built:
    """The network and the methods kept for analysis are as they were when the run finished."""
    weights, _ = load_tensors(run.folder / MODEL_FILE)
    built = build(data, stored_plan(run, device))
    built.network.load_state_dict(weights)
    if kept := [method for method in built.recipe if method.kept_for_analysis]:
        states = load_state(run.folder / ANALYSIS_STATE)
        for method in kept:
            method.load_state_dict(states[method.name])
    built.network.eval()
    built.recipe.eval()
    return built
