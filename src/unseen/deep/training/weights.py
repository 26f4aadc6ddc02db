"""Trying other weights in a network, such as an average, without losing the live ones."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from unseen.deep.core import Step, Weights


def snapshot(module: nn.Module) -> Weights:
    return {name: value.detach().clone() for name, value in module.state_dict().items()}


@contextmanager
def restored_afterwards(module: nn.Module) -> Iterator[None]:
    live = snapshot(module)
    try:
        yield
    finally:
        module.load_state_dict(live)


@torch.no_grad()
def adopt_average(network: nn.Module, weights: Weights, steps: Iterable[Step]) -> None:
    """Load averaged weights, and re-estimate live BatchNorm statistics for them on `steps`."""
    network.load_state_dict({**network.state_dict(), **weights})
    network.train()
    live = {
        module: module.momentum
        for module in network.modules()
        if isinstance(module, _BatchNorm) and module.training and module.track_running_stats
    }
    if not live:
        return
    before = {norm: snapshot(norm) for norm in live}
    for norm in live:
        norm.reset_running_stats()
    for count, step in enumerate(steps, 1):
        for norm in live:
            norm.momentum = 1 / count  # a cumulative mean
        step.logits  # noqa: B018 (the forward pass is what updates the statistics)
    for norm, momentum in live.items():
        norm.momentum = momentum
        if not norm.num_batches_tracked:  # not on the path to the logits
            norm.load_state_dict(before[norm])
