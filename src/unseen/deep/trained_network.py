"""A trained network as a model's head: running, saving, loading and exporting it."""

import copy
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from unseen.deep.assemble import build_network, features_backbone, frozen_stages
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.load import restore_backbone
from unseen.deep.core import Network, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.randomness import seeded
from unseen.deep.stage_summaries import can_summarize, summarized
from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.deep.training.device import pick_device
from unseen.learners.options import fill_options
from unseen.learners.registry import is_built_in, make_learner, method_class, method_names
from unseen.learners.settings import MODEL_SETTINGS, Settings
from unseen.linear.layers import Linear
from unseen.model.model import Model
from unseen.runs.private import shareable_backbone
from unseen.runs.stored import NETWORK
from unseen.support import plugins


class TrainedNetwork(nn.Module):
    """Takes frozen features, or N×3×S×S images in 0-1. Gives features and logits."""

    def __init__(
        self, task: Task, frozen: nn.Module, network: Network, description: dict[str, Any]
    ) -> None:
        super().__init__()
        self.task, self.frozen, self.network, self.description = task, frozen, network, description
        self.uses_other_images = network.uses_other_images
        self.with_stages = description.get("with_stages", False)
        width = network.encoder.width
        both = {"own": slice(0, width), "stages": slice(width, None)}
        self.parts = both if self.with_stages else {"own": slice(None)}
        self.eval()

    @classmethod
    def of(
        cls,
        task: Task,
        recipe: Recipe,
        frozen: nn.Module,
        network: Network,
        architecture: dict[str, Any],
    ) -> "TrainedNetwork":
        # Other methods leave no trace in the network, so need not be installed to load it.
        adapted_by = {m.name: asdict(m.options) for m in recipe.overriding("adapt_network")}
        settings = asdict(task.settings)
        if not adapted_by:  # `adapt_network` may read any setting
            settings = {name: value for name, value in settings.items() if name in MODEL_SETTINGS}
        description = {
            "task": asdict(task) | {"settings": settings},
            "architecture": architecture,
            "adapted_by": adapted_by,
            "with_stages": can_summarize(network, task),
            "own_methods": [name for name in adapted_by if not is_built_in(method_class(name))],
        }
        return cls(task, frozen, network, description)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        if self.task.inputs != "features":
            inputs = self.frozen(to_grey(inputs) if self.task.settings.channels == 1 else inputs)
        return features_and_logits(self.network, inputs, self.task, self.with_stages)

    @torch.no_grad()
    def read_out(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        given = torch.tensor(inputs).to(self.device)
        given = given if self.task.inputs == "features" else given / 255
        features, logits = self(given.to(next(self.parameters()).dtype))
        return features.float().cpu().numpy(), logits.float().cpu().numpy()

    def heatmap(self, model: Model, picture: Image.Image, code: int) -> np.ndarray:
        from unseen.deep.network_heatmaps import network_heatmap

        return network_heatmap(self, model, picture, code)

    def onnx(self) -> Any:
        from unseen.deep.network_graph import network_graph

        return network_graph(self)

    def on(self, device: str) -> "TrainedNetwork":
        return self.to(pick_device(device))

    @torch.no_grad()
    def as_linear(self) -> Linear | None:
        """The same map, if it is linear in frozen features. It then predicts without PyTorch."""
        if self.task.inputs != "features" or self.description["adapted_by"]:
            return None
        network: Any = copy.deepcopy(self.network).cpu().double()
        origin = torch.zeros(1, self.description["architecture"]["width"], dtype=torch.float64)
        bias, weight = network(origin)[0], network.head.weight
        for stage in reversed(list(network.encoder.stages.values())):
            weight = weight @ stage.weight
        weight = weight / network.encoder.normalize.deviation
        return Linear(weight.numpy(), bias.numpy()).in_float32(self.task.has_classes)

    def save(self, folder: Path) -> dict[str, Any]:
        save_tensors(folder / NETWORK, self.state_dict())
        task = self.description["task"]
        settings = task["settings"] | {"weights": None}
        settings["backbone"] = shareable_backbone(settings["backbone"])
        # A nuisance factor may be the patient, and only the number of its values matters here.
        factors = {name: list(map(str, range(len(each)))) for name, each in task["factors"].items()}
        task = task | {"settings": settings, "factors": factors}
        kept = {key: self.description[key] for key in ("architecture", "adapted_by", "own_methods")}
        return kept | {"task": task, "with_stages": self.with_stages}


def features_and_logits(
    network: Network, inputs: Tensor, task: Task, with_stages: bool
) -> tuple[Tensor, Tensor]:
    """In one pass where that will do. Frozen features describe an image better than an adapter."""
    if task.inputs == "features":
        return inputs, network(inputs)
    own, *stages = summarized(network.encoder, inputs) if with_stages else [network.embed(inputs)]
    logits = network.head(own) if type(network) is Network else network(inputs)
    return torch.cat([own, *stages], dim=1), logits


def load_network(folder: Path, description: dict[str, Any]) -> TrainedNetwork:
    trained = network_from(description)
    trained.load_state_dict(load_tensors(folder / NETWORK)[0])
    return trained


def network_from(
    description: dict[str, Any],
    weights: dict[str, Tensor] | None = None,
    backbone_weights: dict[str, Tensor] | None = None,
) -> TrainedNetwork:
    """What is not given weights has random ones."""
    task, architecture = _read_task(description["task"]), description["architecture"]
    with seeded(torch.device("cpu"), "load"):
        if task.inputs == "features":
            backbone = features_backbone(architecture["width"])
        else:
            backbone = restore_backbone(architecture, backbone_weights).encoder
        frozen, network = frozen_stages(task, backbone), build_network(task, backbone)
        for name, options in description["adapted_by"].items():
            is_own = name in description["own_methods"]
            if name not in method_names() or (is_own and is_built_in(method_class(name))):
                raise plugins.missing("method", name, "unseen.register")
            network = make_learner(name, options).adapt_network(network, task)
    if weights is not None:
        network.load_state_dict(weights)
    return TrainedNetwork(task, frozen, network, description)


def _read_task(stored: dict[str, Any]) -> Task:
    known = {field.name for field in fields(Settings)}
    settings = {name: value for name, value in stored["settings"].items() if name in known}
    return Task(
        settings=fill_options(Settings, settings),
        classes=tuple(stored["classes"]),
        domains=tuple(stored["domains"]),
        factors={name: tuple(values) for name, values in stored["factors"].items()},
        inputs=stored["inputs"],
        pretrained=stored["pretrained"],
        target=stored.get("target", "class"),
    )
