from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.deep.core import (
    Choice,
    Family,
    LogUniform,
    Method,
    Network,
    Phase,
    Setup,
    Step,
    Task,
    Term,
    Terms,
    Uniform,
    option,
    register,
)
from unseen.deep.methods.parts.layers import lr_ratio
from unseen.learners.learner import Protocol

_WIDTH = 100
_ACTIVATIONS = {"tanh": (nn.Tanh, -1), "relu": (nn.ReLU, 0), "sigmoid": (nn.Sigmoid, 0)}
"""Each one's module, and the lower end of the noise, whose upper end is 1."""


@register
class Urm(Method):
    """Trains features that a discriminator cannot tell from uniform noise."""

    name = "urm"
    family = Family.ADVERSARY
    paper = (
        "Krishnamachari, Ng and Foo, Uniformly Distributed Feature Representations for Fair and "
        "Robust Learning, TMLR 2024"
    )
    domainbed_name = "URM"
    domainbed_names = {
        "urm_adv_lambda": "weight",
        "urm_generator_output": "activation",
        "urm_discriminator_hidden_layers": "depth",
        "urm_discriminator_lr": "lr",
    }
    domainbed_fixed = {
        "urm": "adversarial",
        "urm_discriminator_optimizer": "adam",
        "urm_discriminator_label_smoothing": 0,
    }

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the features' likeness to noise", Uniform(0, 0.2))
        activation: Literal["tanh", "relu", "sigmoid"] = option(
            "tanh", "What the features pass through", Choice("tanh", "relu")
        )
        depth: int = option(1, "Discriminator's hidden layers after the first", Choice(1, 2, 3))
        lr: float | None = option(None, "Discriminator's learning rate, if not the run's")

    @classmethod
    def protocol(cls, benchmark: str | None) -> Protocol:
        if has_small_images(benchmark):
            return {"urm.lr": (1e-3, LogUniform(10**-5.5, 10**-3.5))}
        return {"urm.lr": (5e-5, LogUniform(1e-6, 10**-4.5))}

    def adapt_network(self, network: Network, task: Task) -> Network:
        activation, _ = _ACTIVATIONS[self.options.activation]
        return Network(network.encoder, nn.Sequential(activation(), network.head))

    def build(self, setup: Setup) -> None:
        activation, self.lowest = _ACTIVATIONS[self.options.activation]
        self.activation = activation()
        self.discriminator = nn.Sequential()
        for inputs in [setup.network.encoder.width, *[_WIDTH] * self.options.depth]:
            self.discriminator.extend(nn.Sequential(nn.Linear(inputs, _WIDTH), nn.LeakyReLU()))
        self.discriminator.append(nn.Linear(_WIDTH, 1))
        self.lr_scale = lr_ratio(self.options.lr, setup)
        self.shown: Tensor | None = None

    def phases(self) -> Sequence[Phase]:
        parameters = list(self.parameters())
        return [Phase(parameters, self._tell_apart, after_main=True, lr_scale=self.lr_scale)]

    def terms(self, step: Step) -> Terms:
        features = self.activation(step.features)
        self.shown = features.detach()  # for the discriminator's turn, which so needs no pass
        return {"urm": Term(F.softplus(-self.discriminator(features)).mean(), self.options.weight)}

    def _tell_apart(self, step: Step) -> Terms:
        features, self.shown = self.shown, None
        if features is None:
            return {}
        noise = torch.rand_like(features) * (1 - self.lowest) + self.lowest
        on_noise = F.softplus(-self.discriminator(noise)).mean()
        on_features = F.softplus(self.discriminator(features)).mean()
        return {"discriminator": on_noise + self.options.weight * on_features}
