"""Small networks and gradient tricks for the heads that only training uses."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from unseen.deep.core import Setup
from unseen.support.errors import Unsuitable


def mlp(inputs: int, hidden: Sequence[int], outputs: int, dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(inputs, width), nn.Dropout(dropout), nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def scale_gradient(value: Tensor, factor: float) -> Tensor:
    """`value`, but with its gradient multiplied by `factor`. A negative one reverses it."""
    constant = value.detach()
    return constant + (value - constant) * factor


def descend(optimizer: torch.optim.Optimizer, losses: Iterable[Tensor]) -> None:
    """One step on the losses' sum. Gradients are computed for this optimiser's weights alone."""
    optimizer.zero_grad()
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    torch.stack(list(losses)).sum().backward(inputs=weights)
    optimizer.step()


def adversarial_ramp(progress: float) -> float:
    """Rises from 0 towards 1, so that an adversary has learned something before it is obeyed."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def lr_ratio(lr: float | None, setup: Setup) -> float:
    """A learning rate, if one is given, as a multiple of the run's."""
    run_lr = setup.task.settings.lr
    return lr / run_lr if lr is not None and run_lr else 1.0


def last_linear(head: nn.Module) -> nn.Linear:
    return [module for module in head.modules() if isinstance(module, nn.Linear)][-1]


def require_plain_head(setup: Setup, method: str) -> None:
    """Refuse a network whose class head another method has replaced."""
    linears = [module for module in setup.network.head.modules() if isinstance(module, nn.Linear)]
    if len(linears) != 1:
        raise Unsuitable(
            f"{method} works on the weights of a linear class head, which another method in "
            "this recipe replaces. Keep one of them."
        )
