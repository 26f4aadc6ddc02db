"""Cheaper ways for a CPU to train through the same convolutions.

A module keeps its weights and their names, and only its class changes. Without gradients it
computes exactly what it did before, so scores and saved models do not depend on any of this.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, cast

import torch
from torch import Tensor, nn

from unseen.deep.backbones.matmul_convolutions import as_one_product, by_winograd, winograd_tile

Probe = Callable[[], list[Tensor]]
"""Runs the networks once, in evaluation mode, and returns all that they give out."""

_CHANNELS_PER_POSITION = {True: 4, False: 32}
"""From where a matrix product beats oneDNN's convolution, in bf16 and in float32."""


class FoldedNorm(nn.BatchNorm2d):
    """While its statistics are frozen, the convolution before it has done its work."""

    @property
    def is_folded(self) -> bool:
        return not self.training and torch.is_grad_enabled()

    def forward(self, maps: Tensor) -> Tensor:
        return maps if self.is_folded else super().forward(maps)


class TrainingConv(nn.Conv2d):
    norm: FoldedNorm | None = None
    """The next BatchNorm. Scaling the weights by it is cheaper than scaling the output."""
    on_small_map: bool = False
    may_use_winograd: bool = False

    def forward(self, maps: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return super().forward(maps)
        weight, bias = self._folded_weights()
        if not maps.is_contiguous(memory_format=torch.channels_last):  # as the products would be
            return self._conv_forward(maps, weight, bias)
        if self.on_small_map:
            return as_one_product(self, maps, weight, bias)
        if self.may_use_winograd and (tile := winograd_tile(self, maps)):
            return by_winograd(self, maps, weight, bias, tile)
        return self._conv_forward(maps, weight, bias)

    def _folded_weights(self) -> tuple[Tensor, Tensor | None]:
        if (norm := self.norm) is None or not norm.is_folded:
            return self.weight, self.bias
        mean, variance = cast(Tensor, norm.running_mean), cast(Tensor, norm.running_var)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        shift = norm.bias + scale * (-mean if self.bias is None else self.bias - mean)
        return self.weight * scale.view(-1, 1, 1, 1), shift


def make_plain(network: nn.Module) -> None:
    """Undo `streamline`, so that a trained network can be exported or moved to a GPU."""
    for module in network.modules():
        if isinstance(module, FoldedNorm):
            module.__class__ = nn.BatchNorm2d  # type: ignore[assignment]
        elif isinstance(module, TrainingConv):
            module.__class__ = nn.Conv2d  # type: ignore[assignment]
            for name in TrainingConv.__annotations__:
                vars(module).pop(name, None)


class ConvolutionTrace:
    """What the convolutions of some networks meet in one pass."""

    def __init__(self, networks: Iterable[nn.Module], probe: Probe) -> None:
        self._probe = probe
        self._outputs: dict[nn.Conv2d, Tensor] = {}
        self._norms: dict[nn.Conv2d, nn.BatchNorm2d] = {}
        self._calls: Counter[nn.Module] = Counter()
        self.strides_over_one_position = False
        """There, PyTorch 2.14's bf16 kernels give wrong gradients for the weights."""
        modules = {module for network in networks for module in network.modules()}
        with ExitStack() as hooks, torch.no_grad():
            for module in modules:
                if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
                    hooks.enter_context(module.register_forward_hook(self._note))
            if any(isinstance(module, nn.Conv2d) for module in modules):
                probe()

    def streamline(self, *, bf16: bool, winograd: bool, frozen_norms: bool) -> None:
        convs: list[Any] = [conv for conv in self._outputs if type(conv) is nn.Conv2d]
        for conv in convs:
            conv.__class__ = TrainingConv
            if conv.groups == 1 and conv.padding_mode == "zeros" and type(conv.padding) is tuple:
                positions = self._outputs[conv][0, 0].numel()
                conv.on_small_map = positions * _CHANNELS_PER_POSITION[bf16] <= conv.out_channels
                conv.may_use_winograd = winograd
        pairs = {
            conv: norm
            for conv in convs
            if type(norm := self._norms.get(conv)) is nn.BatchNorm2d
            and norm.affine
            and norm.track_running_stats
            and self._calls[conv] == self._calls[norm] == 1
            and not conv.on_small_map  # whose weights outnumber its outputs
        }
        if frozen_norms and pairs and self._only_norms_read(pairs):
            for conv, norm in pairs.items():
                norm.__class__ = FoldedNorm
                vars(conv)["norm"] = norm  # not as a child, which would rename its weights

    def _note(self, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self._calls[module] += 1
        if isinstance(module, nn.Conv2d):
            self._outputs[module] = output
            is_strided = max(module.stride) > 1
            self.strides_over_one_position |= is_strided and min(inputs[0].shape[2:]) == 1
        elif isinstance(module, nn.BatchNorm2d) and inputs[0]._version == 0:  # not edited in place
            self._norms |= {c: module for c, made in self._outputs.items() if made is inputs[0]}

    def _only_norms_read(self, pairs: dict[nn.Conv2d, nn.BatchNorm2d]) -> bool:
        """Hand each output to its norm alone, and NaN to whatever else asks for it."""
        handed: dict[nn.Module, Tensor] = {}

        def withhold(conv: nn.Conv2d, inputs: object, output: Tensor) -> Tensor:
            handed[pairs[conv]] = output
            return torch.full_like(output, torch.nan)

        with ExitStack() as hooks, torch.no_grad():
            for conv, norm in pairs.items():
                hooks.enter_context(conv.register_forward_hook(withhold))
                hooks.enter_context(norm.register_forward_pre_hook(lambda n, _: handed.pop(n)))
            return all(output.isfinite().all() for output in self._probe())
