import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import (
    Choice,
    Family,
    Group,
    Method,
    Need,
    Setup,
    Step,
    Term,
    Terms,
    option,
    register,
)
from unseen.deep.core.setup import CLASS_ENCODER
from unseen.deep.losses.variational import miro
from unseen.deep.methods.poem import DOMAIN_ENCODER
from unseen.support.errors import UserError, unknown_name

INITIAL_VARIANCE = 0.1
LEAST_VARIANCE = 1e-5
STAGES = 5


class Variances(nn.Module):
    """One learned variance per channel of each stage."""

    def __init__(self, channels: dict[str, int]) -> None:
        super().__init__()
        self.stages = list(channels)
        start = math.log(math.expm1(INITIAL_VARIANCE - LEAST_VARIANCE))
        self.raw = nn.ParameterList(torch.full((count,), start) for count in channels.values())

    def forward(self) -> list[Tensor]:
        return [F.softplus(raw) + LEAST_VARIANCE for raw in self.raw]


@register
class Miro(Method):
    """Keep each stage's output close to the pretrained network's, under learned variances."""

    name = "miro"
    any_target = True
    family = Family.ALIGNMENT
    paper = (
        "Cha, Lee, Park and Chun, Domain Generalization by Mutual-Information Regularization "
        "with Pre-trained Models, ECCV 2022"
    )
    needs = frozenset({Need.STAGES, Need.PRETRAINED})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "λ of the class encoder", Choice(1.0, 0.1, 0.01, 0.001))
        domain_weight: float = option(0.01, "λ of POEM's domain encoder; 0 turns it off")
        factor_weights: tuple[float, ...] = option(
            (0.01,), "λ of each further encoder, in order; one value serves them all"
        )
        stages: tuple[str, ...] = option((), "Stages to regularise; by default five, evenly spaced")
        variance_lr_scale: float = option(10.0, "The variances' multiple of the learning rate")

    options: Options

    def build(self, setup: Setup) -> None:
        self.oracle = setup.new_encoder().requires_grad_(False).eval()
        self.channel_axis = -1 if self.oracle.layout == "tokens" else 1
        with torch.no_grad():
            maps = self.oracle.trace(torch.zeros(1, *setup.input_shape)).maps
        stages = self._stages_of([*setup.cached_stages, *self.oracle.stages])
        self.weights: dict[str, float] = {}
        self.variances = nn.ModuleList()
        for name, weight in self._weights_of(list(setup.encoders)).items():
            encoder = setup.encoders[name]
            channels = {
                stage: maps[stage].shape[self.channel_axis]
                for stage in encoder.stages
                if stage in stages and stage not in encoder.frozen_stages
            }
            if weight and channels:
                self.weights[name] = weight
                self.variances.append(Variances(channels))

    def _stages_of(self, names: list[str]) -> set[str]:
        if self.options.stages:
            for stage in set(self.options.stages) - set(names):
                raise unknown_name("backbone stage", stage, names)
            return set(self.options.stages)
        # As many as a ResNet has, so that one λ suits a transformer's dozen blocks too.
        return {names[round(i * (len(names) - 1) / (STAGES - 1))] for i in range(STAGES)}

    def _weights_of(self, encoders: list[str]) -> dict[str, float]:
        weights = {CLASS_ENCODER: self.options.weight, DOMAIN_ENCODER: self.options.domain_weight}
        further = [name for name in encoders if name not in weights]
        given = self.options.factor_weights
        if len(given) == 1:
            given *= len(further)
        if len(given) != len(further) or any(weight < 0 for weight in given):
            raise UserError(
                "miro.factor_weights takes one value, or one for each of the "
                f"{len(further)} further encoders, and none below 0."
            )
        weights |= zip(further, given, strict=True)
        return {name: weights[name] for name in encoders}

    def parameter_groups(self) -> Sequence[Group]:
        return [Group(list(self.variances.parameters()), self.options.variance_lr_scale)]

    def terms(self, step: Step) -> Terms:
        if not self.weights:
            return {}
        with torch.no_grad(), step.autocast():
            frozen = self.oracle.eval().trace(step.team.share(step.batch.inputs)).maps
        terms = {}
        for (name, weight), variances in zip(self.weights.items(), self.variances, strict=True):
            assert isinstance(variances, Variances)
            trained = step.encoded(name).maps
            value = miro(
                [trained[stage] for stage in variances.stages],
                [frozen[stage] for stage in variances.stages],
                variances(),
                self.channel_axis,
            )
            terms["miro" if name == CLASS_ENCODER else f"{name}_miro"] = Term(value, weight)
        return terms
