from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from unseen.deep.core import Batch, Family, Method, Need, Setup, option, register
from unseen.deep.methods.parts.rows import beta_draws, per_row, ring_partners
from unseen.deep.methods.parts.stages import inner_stages, style_of
from unseen.support.errors import Unsuitable

_EPSILON = 1e-6


@register
class MixStyle(Method):
    """Makes up new styles by blending images' channel statistics in early stages."""

    name = "mixstyle"
    any_target = True
    family = Family.IMAGES
    paper = "Zhou et al., Domain Generalization with MixStyle, ICLR 2021"
    needs = frozenset({Need.STAGES, Need.ONE_PROCESS})

    @dataclass(frozen=True)
    class Options:
        probability: float = option(0.5, "Chance that a stage is mixed in a step", most=1)
        alpha: float = option(0.1, "Blends are drawn from Beta(alpha, alpha)", least=0.01)
        stages: tuple[str, ...] = option((), "Stages to mix after, if not the first three")
        partner: Literal["random", "other-domain"] = option("random", "Whose style is blended in")

    def build(self, setup: Setup) -> None:
        encoder = setup.network.encoder
        self.stages = self.options.stages or inner_stages(encoder)[:3]
        if not self.stages or encoder.layout == "vectors":
            raise Unsuitable(
                "mixstyle needs a stage with spatial output before the backbone's last. Train "
                "from an earlier stage, or use a backbone that has stages, such as a ResNet."
            )
        for stage in self.stages:
            encoder.position(stage)  # refuses an unknown name

    def alter_stage(self, stage: str, output: Tensor, batch: Batch) -> Tensor:
        if stage not in self.stages or torch.rand(()) >= self.options.probability:
            return output
        if self.options.partner == "random":
            partners = torch.randperm(len(output), device=output.device)
        else:
            partners = ring_partners(batch)
        own = per_row(beta_draws(self.options.alpha, len(output), output.device), output)
        mean, variance = style_of(output.detach().float())
        deviation = (variance + _EPSILON).sqrt()
        gain = deviation[partners].lerp(deviation, own) / deviation
        offset = mean[partners].lerp(mean, own) - mean * gain
        return torch.addcmul(offset, output, gain).to(output.dtype)
