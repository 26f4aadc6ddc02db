"""A backbone as a chain of named stages, which is all that methods know of one."""

import itertools
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from unseen.support.errors import unknown_name

StageEdit = Callable[[str, Tensor], Tensor]
Layout = Literal["maps", "tokens", "vectors"]


@dataclass(frozen=True)
class Encoded:
    features: Tensor
    maps: dict[str, Tensor]
    """Each stage's output, in order."""


class Encoder(nn.Module):
    """`normalize`, then each stage, then `pool` to a vector of `width`, then dropout.

    Images come in with values in 0-1. `layout` is that of the stages' outputs: N×C×H×W maps,
    N×L×C tokens or N×C vectors.
    """

    def __init__(
        self,
        stages: Mapping[str, nn.Module],
        pool: nn.Module,
        width: int,
        *,
        layout: Layout,
        normalize: nn.Module | None = None,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.normalize = normalize or nn.Identity()
        self.stages = nn.ModuleDict(OrderedDict(stages))
        self.pool = pool
        self.dropout = nn.Dropout(0.0)
        self.width = width
        self.layout = layout
        self.pretrained = pretrained
        self.frozen_stages: tuple[str, ...] = ()
        self.freeze_bn = False
        self.recompute_activations = False

    def forward(self, inputs: Tensor) -> Tensor:
        return self.dropout(self.trace(inputs, keep_maps=False).features)

    def trace(
        self, inputs: Tensor, edit: StageEdit | None = None, *, keep_maps: bool = True
    ) -> Encoded:
        """Features before dropout, and each stage's output after `edit` has had its turn."""
        maps = {}
        value = self.normalize(inputs)
        for name, stage in self.stages.items():
            if self.recompute_activations and self.training and name not in self.frozen_stages:
                value = _recomputed(stage, value)
            else:
                value = stage(value)
            if edit is not None:
                value = edit(name, value)
            if keep_maps:
                maps[name] = value
        return Encoded(self.pool(value), maps)

    def position(self, stage: str) -> int:
        if stage not in self.stages:
            raise unknown_name("backbone stage", stage, self.stages)
        return list(self.stages).index(stage)

    def freeze_before(self, stage: str) -> None:
        self.frozen_stages = tuple(self.stages)[: self.position(stage)]
        for name in self.frozen_stages:
            self.stages[name].requires_grad_(False)

    def up_to(self, stage: str) -> nn.Sequential:
        """The modules, not copies, that lead from the input to `stage`'s output."""
        stages = list(self.stages.values())[: self.position(stage) + 1]
        return nn.Sequential(self.normalize, *stages)

    def after(self, stage: str) -> "Encoder":
        """An encoder of the modules, not copies, that follow `stage`; it takes that output."""
        stages = dict(list(self.stages.items())[self.position(stage) + 1 :])
        rest = Encoder(
            stages, self.pool, self.width, layout=self.layout, pretrained=self.pretrained
        )
        rest.dropout = self.dropout
        rest.frozen_stages = tuple(name for name in self.frozen_stages if name in stages)
        rest.freeze_bn = self.freeze_bn
        rest.recompute_activations = self.recompute_activations
        return rest

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.frozen_stages:
            self.stages[name].eval()
        if self.freeze_bn:
            for module in self.modules():
                if isinstance(module, _BatchNorm):
                    module.eval()
        return self


def _recomputed(stage: nn.Module, inputs: Tensor) -> Tensor:
    """Run a stage now, and again in the backward pass, when BatchNorm must not count it anew."""
    passes = itertools.count()

    def forward(value: Tensor) -> Tensor:
        if next(passes) == 0:
            return stage(value)
        spare = {name: buffer.clone() for name, buffer in stage.named_buffers()}
        return functional_call(stage, spare, (value,))

    return checkpoint(forward, inputs, use_reentrant=False)
