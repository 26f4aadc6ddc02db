"""From a backbone and a task to a network, the same way for training and for loading."""

from torch import nn

from unseen.deep.backbones.adapters import adapter, add_projection, rectified_head
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core import Network, Task
from unseen.learners.backbone_names import SMALL_CNN


def last_frozen_stage(task: Task, backbone: Encoder) -> str | None:
    first_trained = task.settings.train_from
    position = backbone.position(first_trained) if first_trained else 0
    return list(backbone.stages)[position - 1] if position else None


def cached_stage(task: Task, backbone: Encoder) -> str | None:
    """The stage whose output the network takes, if it takes maps."""
    return last_frozen_stage(task, backbone) if task.inputs == "maps" else None


def frozen_stages(task: Task, backbone: Encoder) -> nn.Module:
    """The stages that turn images into the network's inputs, if it takes maps."""
    stage = cached_stage(task, backbone)
    return backbone.up_to(stage) if stage else nn.Identity()


def features_backbone(width: int) -> Encoder:
    """What takes the backbone's place where the inputs are already its features."""
    return Encoder({}, nn.Identity(), width, layout="vectors")


def build_encoder(task: Task, backbone: Encoder) -> Encoder:
    """The trainable encoder. Unless the backbone is wholly frozen, this takes it over."""
    settings = task.settings
    if task.inputs == "features":
        encoder = adapter(backbone.width, settings.width, pretrained=task.pretrained)
    else:
        if settings.train_from:
            backbone.freeze_before(settings.train_from)
        stage = cached_stage(task, backbone)
        encoder = backbone.after(stage) if stage else backbone
        if settings.width:
            add_projection(encoder, settings.width)
    encoder.dropout.p = settings.dropout
    encoder.freeze_bn = settings.freeze_bn
    encoder.recompute_activations = settings.recompute_activations
    return encoder


def build_head(task: Task, width: int, outputs: int) -> nn.Module:
    if task.settings.backbone == SMALL_CNN and task.inputs != "features":
        return rectified_head(width, outputs)
    return nn.Linear(width, outputs)


def build_network(task: Task, backbone: Encoder) -> Network:
    encoder = build_encoder(task, backbone)
    return Network(encoder, build_head(task, encoder.width, len(task.classes)))
