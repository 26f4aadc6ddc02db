"""The domain discriminator and its two training schemes, shared by DANN and CDANN."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import (
    Batch,
    Choice,
    Family,
    LogUniform,
    Method,
    Need,
    Phase,
    Setup,
    Step,
    Term,
    Terms,
    option,
)
from unseen.deep.methods.parts.layers import adversarial_ramp, lr_ratio, mlp, scale_gradient


class DomainAdversary(Method):
    family = Family.ADVERSARY
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"weight": 1.0, "ramp": False, "discriminator_steps": 1}}
    preset_settings = {"domainbed": {"betas": (0.5, 0.9)}}
    domainbed_names = {
        "lambda": "weight",
        "d_steps_per_g_step": "discriminator_steps",
        "grad_penalty": "gradient_penalty",
        "mlp_width": "width",
        "mlp_depth": "depth",
        "mlp_dropout": "dropout",
        "lr_d": "lr",
        "weight_decay_d": "weight_decay",
    }
    domainbed_settings = {"lr_g": "lr", "weight_decay_g": "weight_decay", "beta1": "betas"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Strength of the reversed gradient", LogUniform(0.01, 100))
        ramp: bool = option(True, "Raise the weight gradually from 0")
        discriminator_steps: int = option(
            0,
            "Discriminator steps before each classifier step; 0 trains both in one update",
            LogUniform(1, 8),
        )
        gradient_penalty: float = option(
            0.0, "Weight of the discriminator's squared input gradient", LogUniform(0.01, 10)
        )
        width: int = option(256, "Discriminator's hidden width", LogUniform(64, 1024), least=1)
        depth: int = option(3, "Discriminator's linear layers", Choice(3, 4, 5), least=1)
        dropout: float = option(0.0, "Discriminator's dropout", Choice(0.0, 0.1, 0.5), most=0.95)
        lr: float | None = option(
            None,
            "Discriminator's learning rate when alternating, if not the run's",
            LogUniform(1e-5, 10**-3.5),
        )
        weight_decay: float = option(
            0.0, "Discriminator's weight decay when alternating", LogUniform(1e-6, 1e-2)
        )

    def build(self, setup: Setup) -> None:
        options = self.options
        hidden = [options.width] * (options.depth - 1)
        self.discriminator = mlp(
            setup.network.encoder.width, hidden, len(setup.task.domains), options.dropout
        )
        self.lr_scale = lr_ratio(options.lr, setup)

    def shown(self, features: Tensor, batch: Batch) -> Tensor:
        """What the discriminator sees."""
        return features

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        """The discriminator's loss, from that of each row."""
        return losses.mean()

    def phases(self) -> Sequence[Phase]:
        if not self.options.discriminator_steps:
            return ()
        return [
            Phase(
                list(self.parameters()),
                self._discriminator_terms,
                lr_scale=self.lr_scale,
                weight_decay=self.options.weight_decay,
            )
        ]

    def skips_main_update(self, step: Step) -> bool:
        turns = self.options.discriminator_steps
        return (step.index + 1) % (turns + 1) < turns

    def terms(self, step: Step) -> Terms:
        weight = self.options.weight * (adversarial_ramp(step.progress) if self.options.ramp else 1)
        if self.options.discriminator_steps:
            return {"domain": Term(self._loss(step.features, step.batch), -weight)}
        return {"domain": self._loss(scale_gradient(step.features, -weight), step.batch)}

    def _discriminator_terms(self, step: Step) -> Terms:
        if not self.skips_main_update(step):
            return {}
        return {"discriminator": self._loss(step.features.detach(), step.batch)}

    def _loss(self, features: Tensor, batch: Batch) -> Tensor:
        shown = self.shown(features, batch)
        if self.options.gradient_penalty and not shown.requires_grad:
            shown = shown.detach().requires_grad_()
        losses = F.cross_entropy(self.discriminator(shown), batch.domains, reduction="none")
        loss = self.average(losses, batch)
        if self.options.gradient_penalty:
            (slopes,) = torch.autograd.grad(losses.sum(), shown, create_graph=True)
            loss = loss + self.options.gradient_penalty * slopes.square().sum(1).mean()
        return loss
