"""Putting a plan's backbone, data and methods together into a trainer."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from unseen.data.dataset import Dataset
from unseen.data.images.intensity import IntensityRule
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.intensity import decoded_with
from unseen.data.splits import Split
from unseen.deep.assemble import (
    build_encoder,
    build_head,
    build_network,
    cached_stage,
    features_backbone,
    last_frozen_stage,
)
from unseen.deep.backbones.adapters import Standardize
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.load import Backbone, load_backbone
from unseen.deep.core import Network, Setup, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.core.team import Team
from unseen.deep.features.encoders import frozen_encoder
from unseen.deep.features.torch_encoder import frozen_rows
from unseen.deep.randomness import seeded
from unseen.deep.training.arithmetic import low_precision, suit_to_cpu
from unseen.deep.training.copies import restyled
from unseen.deep.training.device import image_layout, join_team, pick_device
from unseen.deep.training.feed import Feed, InputsOf
from unseen.deep.training.loader import SourceLoader
from unseen.deep.training.task import network_task, recipe_of
from unseen.deep.training.trainer import Trainer
from unseen.encoders.cache import cached_features
from unseen.encoders.frozen import FrozenEncoder
from unseen.runs.plan import Plan
from unseen.support.errors import UserError

_CPU = torch.device("cpu")
_ROWS_FOR_STATISTICS = 8192
_NOISE_ROWS = 251


@dataclass(frozen=True)
class Training:
    """A trainer that is ready to be fitted, and what its model and results will need.

    The trainer itself reaches only the source images.
    """

    trainer: Trainer
    data: Dataset
    """Decoded with `intensity`."""
    split: Split
    intensity: IntensityRule
    encoder: FrozenEncoder | None
    """Where the inputs are frozen features."""
    backbone: Backbone
    """As it was before training. With an `encoder`, only its width."""
    inputs_key: object
    """Names what turns an image into inputs, for caches. None where they are its pixels."""

    @property
    def task(self) -> Task:
        return self.trainer.setup.task

    @property
    def network(self) -> Network:
        return self.trainer.network

    @property
    def feed(self) -> Feed:
        return self.trainer.loader.feed


def build(data: Dataset, plan: Plan, *, alone: bool = False, noise: bool = False) -> Training:
    """Load the backbone, fill the caches, and create the network and the methods' modules.

    Args:
        alone: Share no work, even in a process that torchrun started.
        noise: Take noise in place of frozen features, to time a run before they are computed.
    """
    split, settings, recipe = plan.split(data), plan.settings, recipe_of(plan)
    task, intensity = network_task(data, plan, split), plan.intensity(data, split)
    data, device = decoded_with(data, intensity), pick_device(settings.device)
    team = Team() if alone else join_team(device)
    with seeded(_CPU, "backbone", plan.seed):
        encoder = frozen_encoder(settings) if settings.frozen else None
        backbone = _features_as_backbone(encoder) if encoder else _backbone_for(task)
    inputs_of, inputs_key = _inputs(task, encoder, backbone, device, noise)
    feed = Feed(data, task, inputs_of, device, split)
    with seeded(_CPU, "modules", plan.seed):
        setup = _set_up(task, backbone.encoder, feed, split.train)
        recipe.build(setup)
    _move(setup, recipe, device)
    loader = SourceLoader(data, task, split, feed, team)
    if settings.copies:
        loader.mix_in(*restyled(data, task, loader.train, settings.copies, feed))
    precision = low_precision(task, device)
    if precision == torch.float16 and recipe.overriding("gradients"):
        precision = None  # a method's own gradients would go without fp16's loss scaling
    if device == _CPU and not encoder:
        precision = suit_to_cpu(setup, loader.batch(plan.seed), precision)
    trainer = Trainer(setup, recipe, loader, plan.seed, team, precision)
    return Training(trainer, data, split, intensity, encoder, backbone, inputs_key)


def _features_as_backbone(encoder: FrozenEncoder) -> Backbone:
    return Backbone(features_backbone(encoder.width), {"width": encoder.width}, encoder.key)


def _backbone_for(task: Task) -> Backbone:
    """Without pretrained weights, it is drawn from torch's generator."""
    settings = task.settings
    shape: dict[str, Any] = {"image_size": settings.image_size, "channels": settings.channels}
    load = partial(load_backbone, settings.backbone, weights=settings.weights, **shape)
    if not settings.train_from:
        return load()
    with seeded(_CPU, "frozen backbone"):  # the same for every run, so that they share a cache
        backbone = load()
    if last_frozen_stage(task, backbone.encoder) is None:
        raise UserError(f"{settings.train_from} is the first stage, so leave train_from out.")
    return backbone


class _Noise:
    def __init__(self, width: int) -> None:
        self._table = np.random.default_rng(0).standard_normal((_NOISE_ROWS, width), np.float32)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._table[rows % _NOISE_ROWS]


def _inputs(
    task: Task, encoder: FrozenEncoder | None, backbone: Backbone, device: torch.device, noise: bool
) -> tuple[InputsOf, object]:
    """Where the network's inputs come from, and `Training.inputs_key`."""
    if encoder and noise:
        return lambda data, used: _Noise(encoder.width), "noise"
    if encoder:
        return lambda data, used: cached_features(data, encoder, used), encoder.cache_key
    if stage := cached_stage(task, backbone.encoder):
        maps = partial(frozen_rows, backbone=backbone, device=device, stage=stage)
        return lambda data, used: maps(data, only=used), (backbone.key, stage)
    return lambda data, used: pixel_rows(data, task.settings.image_size), None


def _set_up(task: Task, backbone: Encoder, feed: Feed, train: np.ndarray) -> Setup:
    network = build_network(task, copy.deepcopy(backbone))
    statistics, width = network.encoder.normalize, network.encoder.width
    if isinstance(statistics, Standardize):
        spread_out = train[:: -(-len(train) // _ROWS_FOR_STATISTICS)]
        statistics.fit(feed.plain(spread_out).cpu())

    def new_encoder() -> Encoder:
        drawn_anew = not task.pretrained and task.inputs != "features"
        start = _backbone_for(task).encoder if drawn_anew else copy.deepcopy(backbone)
        encoder = build_encoder(task, start)
        if isinstance(statistics, Standardize):
            encoder.normalize = copy.deepcopy(statistics)
        return encoder

    shape = tuple(feed.plain(train[:1]).shape[1:])
    stages = backbone.stages if task.inputs == "maps" else ()
    cached = tuple(name for name in stages if name not in network.encoder.stages)
    new_head = partial(build_head, task, width)
    return Setup(task, network, shape, new_encoder, new_head, cached_stages=cached)


def _move(setup: Setup, recipe: Recipe, device: torch.device) -> None:
    setup.network.to(device)
    recipe.to(device)
    if device.type == "cuda":
        torch.backends.cudnn.deterministic = setup.task.settings.deterministic
        torch.backends.cudnn.benchmark = not setup.task.settings.deterministic
    for encoder in setup.encoders.values():
        if encoder.layout == "maps":
            encoder.to(memory_format=image_layout(device))  # type: ignore[call-overload]
        if setup.task.settings.compile:
            for stage in encoder.stages.values():
                stage.compile()
