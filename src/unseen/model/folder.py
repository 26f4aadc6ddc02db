"""A model's folder: writing it, and opening it. `docs/reference.md` describes each file."""

import os
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from unseen.encoders.frozen import FrozenEncoder
from unseen.encoders.store import backbones_in, load_encoder
from unseen.linear.adapting.site import LabelledSite
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Correction, Linear
from unseen.linear.statistics import SourceStatistics
from unseen.model.about import About
from unseen.model.model import Model
from unseen.stats.drift import Reference
from unseen.support.array_files import load_dataclass, save_dataclass
from unseen.support.errors import UserError, needs_torch
from unseen.support.files import write_json
from unseen.support.outputs import is_unfinished
from unseen.support.records import read_validated
from unseen.targets import LabelRule, NumberRule

FORMAT = 3
DESCRIPTION = "model.json"
PARAMETERS = "model.safetensors"


class Description(BaseModel):
    format: int = FORMAT
    about: About
    encoder: dict[str, Any] | None
    network: dict[str, Any] | None
    """How `deep` rebuilds the head, if that is a trained network."""


@dataclass(frozen=True)
class Parameters:
    head: Linear | None
    rule: LabelRule | NumberRule | DecisionRule
    statistics: SourceStatistics | None
    reference: Reference | None
    trained_on: np.ndarray | None
    correction: Correction | None
    first_rule: LabelRule | NumberRule | DecisionRule | None
    labelled_site: LabelledSite | None = None


def save_model(model: Model, folder: Path) -> None:
    """Write the model and its card. The caller must hold the folder."""
    encoder = model.encoder.save(folder) if model.encoder else None
    network = None if isinstance(model.head, Linear) else model.head.save(folder)
    _write(model, folder, Description(about=model.about, encoder=encoder, network=network))


def update_model(model: Model, folder: Path) -> None:
    """Rewrite what a folder says and decides. Its encoder and network stay as they are."""
    stored = read_description(folder)
    _write(model, folder, stored.model_copy(update={"about": model.about}))


def _write(model: Model, folder: Path, description: Description) -> None:
    from unseen.model.card import write_card  # which prediction does without

    values = {field.name: getattr(model, field.name) for field in fields(Parameters)}
    values["head"] = model.head if isinstance(model.head, Linear) else None
    for name in ("rule", "first_rule"):
        if (rule := values[name]) and rule.input_check:
            values[name] = replace(rule, input_check=rule.input_check.aggregated())
    save_dataclass(folder / PARAMETERS, Parameters(**values))
    write_card(folder, model)
    write_json(folder / DESCRIPTION, description.model_dump(mode="json"))


def read_description(folder: Path) -> Description:
    return read_validated(folder / DESCRIPTION, Description, FORMAT)


def stored_about(folder: Path) -> About:
    is_old = not (folder / DESCRIPTION).exists()
    return (open_model(folder) if is_old else read_description(folder)).about


def stored_rule(folder: Path) -> DecisionRule:
    """How the folder's model decides, without loading its encoder or network."""
    if (folder / DESCRIPTION).exists():
        return load_dataclass(folder / PARAMETERS, Parameters).rule
    from unseen.model.migrate import decision_rule

    return decision_rule(folder)


def open_model(folder: str | os.PathLike[str], device: str = "cpu") -> Model:
    """The model in a folder, of any released format. It needs no network, and runs no code."""
    folder = Path(folder)
    if is_unfinished(folder):
        raise UserError(f"{folder} was not written to its end. Run the command that made it again.")
    if not (folder / PARAMETERS).is_file():
        raise UserError(
            f"{folder} holds no {PARAMETERS}. Give the --out folder of a finished `unseen train`, "
            "or one of the folders under a comparison's runs/."
        )
    if not (folder / DESCRIPTION).exists():
        from unseen.model.migrate import old_model

        return old_model(folder, device)
    description = read_description(folder)
    parameters = vars(load_dataclass(folder / PARAMETERS, Parameters))
    encoder = description.encoder and _encoder(folder, description, device)
    if description.network:
        with needs_torch("This model is a trained network, and"):
            from unseen.deep.trained_network import load_network
        parameters = parameters | {"head": load_network(folder, description.network).on(device)}
    return Model(description.about, encoder or None, **parameters)


def _encoder(folder: Path, description: Description, device: str) -> FrozenEncoder:
    """An 8-bit graph runs on the CPU, so nothing is gained by importing PyTorch to find a GPU."""
    assert description.encoder is not None
    is_8_bit = all(each.get("precision") == "int8" for each in backbones_in(description.encoder))
    on_cpu = device == "cpu" or (device == "auto" and (is_8_bit or not find_spec("torch")))
    if on_cpu and (encoder := load_encoder(folder, description.encoder)):
        return encoder
    what = f"This model's backbone, {description.about.backbone}," if on_cpu else "--device"
    with needs_torch(what):
        from unseen.deep.features.encoders import restore_encoder
        from unseen.deep.training.device import pick_device
    return restore_encoder(folder, description.encoder, pick_device(device))
