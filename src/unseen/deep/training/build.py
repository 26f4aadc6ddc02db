"""Putting a plan's backbone, data and methods together into a learner."""

import copy
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from unseen.data.dataset import Dataset
from unseen.data.splits import Split
from unseen.deep.assemble import build_encoder, build_head, build_network, last_frozen_stage
from unseen.deep.backbones.adapters import Standardize
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.load import Backbone, load_backbone
from unseen.deep.core import Evaluation, Head, Network, Setup, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.core.team import Team
from unseen.deep.features.fast_pass import with_fast_pass
from unseen.deep.randomness import seeded
from unseen.deep.training.arithmetic import low_precision, suit_to_cpu
from unseen.deep.training.copies import restyled
from unseen.deep.training.device import image_layout, join_team, pick_device
from unseen.deep.training.examples import Examples
from unseen.deep.training.feed import Feed
from unseen.deep.training.scoring import validate
from unseen.deep.training.trainer import Trainer
from unseen.runs.plan import Plan, split_of, task_of
from unseen.support.errors import UserError

_CPU = torch.device("cpu")
_ROWS_FOR_STATISTICS = 8192


@dataclass(frozen=True)
class Built:
    """A learner that is ready to be fitted, with what was made on the way to it."""

    data: Dataset
    split: Split
    seed: int
    backbone: Backbone
    setup: Setup
    examples: Examples
    team: Team
    recipe: Recipe
    """The gradient methods, of which a head has none."""
    learner: Trainer | Head

    @property
    def task(self) -> Task:
        return self.setup.task

    @property
    def network(self) -> Network:
        return self.setup.network

    @property
    def selected_step(self) -> int:
        return self.learner.selected_step if isinstance(self.learner, Trainer) else 0

    def validate(self, step: int) -> tuple[Evaluation | None, dict[int, float]]:
        """Source validation scores of the weights now in the network."""
        if isinstance(self.learner, Trainer):
            return self.learner.validate(step)
        return validate(self.network, self.examples.feed, self.examples.validation, step)


def backbone_for(task: Task) -> Backbone:
    """The run's backbone. Without pretrained weights, it is drawn from torch's generator."""
    settings = task.settings
    load = partial(
        load_backbone,
        settings.backbone,
        weights=settings.weights,
        image_size=settings.image_size,
        channels=settings.channels,
        pooling=settings.pooling_used,
        shared=settings.frozen,
        first_release=settings.pooling is None,
    )
    if not (settings.frozen or settings.train_from):
        return load()
    with seeded(_CPU, "frozen backbone"):  # the same for every run, so that they share a cache
        backbone = load()
    if settings.frozen and settings.feature_pass == "fast" and pick_device(settings.device) == _CPU:
        return with_fast_pass(backbone)
    if settings.train_from and last_frozen_stage(task, backbone.encoder) is None:
        raise UserError(f"{settings.train_from} is the first stage, so leave train_from out.")
    return backbone


def build(data: Dataset, plan: Plan, *, alone: bool = False, stand_in: bool = False) -> Built:
    """With `alone`, the trainer shares no work, even in a process that torchrun started."""
    split = split_of(data, plan)
    task, recipe = task_of(data, plan, split), plan.build_recipe()
    device = pick_device(plan.settings.device)
    team = Team() if alone else join_team(device)
    with seeded(_CPU, "backbone", plan.seed):
        backbone = backbone_for(task)
    feed = Feed(data, task, backbone, device, split, stand_in)
    with seeded(_CPU, "modules", plan.seed):
        setup = _set_up(task, backbone, feed, split.train)
        recipe.build(setup)
    _move(setup, recipe, device)
    examples = Examples(data, task, split, feed, team)
    parts = (data, split, plan.seed, backbone, setup, examples, team, recipe)
    if isinstance(head := plan.learners()[0], Head):
        return Built(*parts, head)
    if most := plan.settings.copies:
        examples.mix_in(*restyled(data, task, examples.train, most, feed))
    precision = low_precision(task, device)
    if precision == torch.float16 and recipe.overriding("gradients"):
        precision = None  # a method's own gradients would go without fp16's loss scaling
    if device == _CPU and task.inputs != "features":
        precision = suit_to_cpu(setup, examples.batch(plan.seed), precision)
    return Built(*parts, Trainer(setup, recipe, examples, plan.seed, team, precision))


def _set_up(task: Task, backbone: Backbone, feed: Feed, train: np.ndarray) -> Setup:
    def original() -> Encoder:
        return backbone.encoder if task.inputs == "features" else copy.deepcopy(backbone.encoder)

    network = build_network(task, original())
    statistics, width = network.encoder.normalize, network.encoder.width
    if isinstance(statistics, Standardize):
        spread_out = train[:: -(-len(train) // _ROWS_FOR_STATISTICS)]
        statistics.fit(feed.plain(spread_out).cpu())

    def new_encoder() -> Encoder:
        drawn_anew = not task.pretrained and task.inputs != "features"
        encoder = build_encoder(task, backbone_for(task).encoder if drawn_anew else original())
        if isinstance(statistics, Standardize):
            encoder.normalize = copy.deepcopy(statistics)
        return encoder

    shape = tuple(feed.plain(train[:1]).shape[1:])
    stages = backbone.encoder.stages if task.inputs == "maps" else ()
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
