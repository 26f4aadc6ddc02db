from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core import (
    Batch,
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
    register,
)
from unseen.deep.methods.parts.rows import per_row
from unseen.deep.methods.parts.stages import inner_stages, style_of
from unseen.support.errors import Unsuitable

_EPSILON = 1e-5
_ADVERSARIAL_CLIP = 0.1
_NORMS = (nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm)


@register
class SagNet(Method):
    """Classifies under random styles, and makes style useless for telling the class."""

    name = "sagnet"
    family = Family.ADVERSARY
    paper = "Nam et al., Reducing Domain Gap by Reducing Style Bias, CVPR 2021"
    needs = frozenset({Need.ONE_PROCESS})
    preset_options = {"domainbed": {"style": "vector"}}
    domainbed_name = "SagNet"
    domainbed_names = {"sag_w_adv": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Weight of the adversarial update", LogUniform(0.01, 10))
        style: Literal["auto", "stage", "vector"] = option(
            "auto", "Statistics of a stage's channels, or of the feature vector if there is none"
        )
        stage: str | None = option(None, "The stage whose style counts, if not the middle one")

    def build(self, setup: Setup) -> None:
        encoder, settings = setup.network.encoder, setup.task.settings
        self.stage = self._styled_stage(encoder)
        self.style_encoder = setup.new_encoder().after(self.stage) if self.stage else nn.Identity()
        self.style_head = setup.new_head(len(setup.task.classes))
        self.confused = _confused_parameters(encoder, self.stage)
        # Adam would cancel a factor on the loss, so there the weight scales the rate.
        self.adversarial_lr_scale = 1.0 if settings.optimizer == "sgd" else self.options.weight

    def phases(self) -> Sequence[Phase]:
        style = Phase(list(self.parameters()), self._style_terms, after_main=True)
        adversarial = Phase(
            self.confused,
            self._adversarial_terms,
            after_main=True,
            lr_scale=self.adversarial_lr_scale,
            weight_decay=0.0,
            max_gradient_norm=_ADVERSARIAL_CLIP if self.stage else None,
        )
        return [style, adversarial] if self.confused else [style]

    def alter_stage(self, stage: str, output: Tensor, batch: Batch) -> Tensor:
        return random_style(output) if stage == self.stage else output

    def task_loss(self, step: Step) -> Tensor:
        if self.stage:
            return F.cross_entropy(step.logits, step.batch.labels)
        logits = step.network.classify(random_style(step.features), step.batch)
        return F.cross_entropy(logits, step.batch.labels)

    def _style_terms(self, step: Step) -> Terms:
        with torch.no_grad():
            styled = self._styled(step)
        return {"style": F.cross_entropy(self._style_logits(step, styled), step.batch.labels)}

    def _adversarial_terms(self, step: Step) -> Terms:
        confusion = -self._style_logits(step, self._styled(step)).log_softmax(1).mean()
        return {"style_confusion": Term(confusion, self.options.weight)}

    def _styled(self, step: Step) -> Tensor:
        if not self.stage:
            return step.features
        inputs = step.network.present(step.batch.inputs, step.batch)
        with step.autocast():
            return step.network.encoder.up_to(self.stage)(inputs)

    def _style_logits(self, step: Step, styled: Tensor) -> Tensor:
        with step.autocast():
            features = self.style_encoder(random_content(styled))
        return self.style_head(features.float())

    def _styled_stage(self, encoder: Encoder) -> str | None:
        options = self.options
        if options.style == "vector":
            return None
        if options.stage is not None:
            encoder.position(options.stage)  # refuses an unknown name
            return options.stage
        trained = [name for name in inner_stages(encoder) if name not in encoder.frozen_stages]
        if not trained and options.style == "stage":
            raise Unsuitable(
                "sagnet finds no trained stage with spatial output before the last. "
                "Use --preset finetune, or set sagnet.style=vector."
            )
        return trained[len(trained) // 2] if trained else None


def random_style(output: Tensor) -> Tensor:
    """Each row's content, in a style part of the way to another row's."""
    content, mean, variance = _separated(output)
    others = torch.randperm(len(output), device=output.device)
    own = per_row(torch.rand(len(output), device=output.device), output)
    mean, variance = mean[others].lerp(mean, own), variance[others].lerp(variance, own)
    return (content * variance.sqrt() + mean).to(output.dtype)


def random_content(output: Tensor) -> Tensor:
    """Each row's style, on another row's content. Only the style carries a gradient."""
    content, mean, variance = _separated(output)
    others = torch.randperm(len(output), device=output.device)
    return (content.detach()[others] * variance.sqrt() + mean).to(output.dtype)


def _separated(output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values = output.float()
    mean, variance = style_of(values)
    variance = variance + _EPSILON
    return (values - mean) * variance.rsqrt(), mean, variance


def _confused_parameters(encoder: Encoder, stage: str | None) -> list[nn.Parameter]:
    """What the adversarial update trains: the normalisation layers up to `stage`, or else all."""
    part = encoder.up_to(stage) if stage else encoder
    norms: list[nn.Module] = [m for m in part.modules() if stage and isinstance(m, _NORMS)]
    parameters = [p for module in norms or [part] for p in module.parameters()]
    return [p for p in parameters if p.requires_grad]
