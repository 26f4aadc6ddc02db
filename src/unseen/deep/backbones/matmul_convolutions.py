"""Convolutions as matrix products, for the shapes at which that is cheaper on a CPU."""

import functools
import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_POINTS = (0, 1, -1, 2, -0.5, 0.5, -2)
"""Where Winograd's polynomials are evaluated. With more, rounding errors grow fast."""
_LEAST_TILES = 64
"""With fewer in a batch, transforming the weights costs what the products save."""
_VALUES_IN_CACHE = 1 << 21
_LEAST_TAPS_OF_AN_OUTPUT = 800
"""With fewer, moving the tiles through memory costs what the products save."""


def as_one_product(conv: nn.Conv2d, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On a small map, oneDNN spends most of its time rearranging weights."""
    geometry = (conv.kernel_size, conv.dilation, conv.padding, conv.stride)
    taps, sides = _taps(tuple(maps.shape[2:]), (0, 0), *geometry)
    positions = F.pad(maps.permute(0, 2, 3, 1).flatten(1, 2), (0, 0, 1, 0))
    patches = positions.index_select(1, taps.T.flatten()).view(len(maps), *sides, -1)
    return F.linear(patches, weight.permute(0, 2, 3, 1).flatten(1), bias).permute(0, 3, 1, 2)


def by_winograd(
    conv: nn.Conv2d, maps: Tensor, weight: Tensor, bias: Tensor | None, tile: int
) -> Tensor:
    """Lavin and Gray (2016): a `tile` × `tile` patch of output for one product at each input."""
    kernel, (height, width) = weight.shape[-1], _output_sides(conv, maps)
    spread, spread_weight, gather = _transforms(tile, kernel, maps.dtype)
    geometry = (2 * (tile + kernel - 1,), (1, 1), conv.padding, (tile, tile))
    taps, (down, across) = _taps(tuple(maps.shape[2:]), (-height % tile, -width % tile), *geometry)
    points, (outputs, inputs) = len(spread), weight.shape[:2]
    # Transposed before they are spread, while they are small.
    filters = spread_weight @ weight.permute(2, 3, 1, 0).reshape(kernel**2, -1)
    filters = filters.view(points, inputs, outputs)

    def convolve(images: Tensor) -> Tensor:
        blank = images.new_zeros(1, len(images), inputs)
        positions = torch.cat([blank, images.permute(2, 3, 0, 1).flatten(0, 1)]).flatten(1)
        patches = spread @ positions.index_select(0, taps.flatten()).view(points, -1)
        tiles = gather @ torch.bmm(patches.view(points, -1, inputs), filters).flatten(1)
        tiles = tiles.view(tile, tile, down, across, -1, outputs).permute(4, 2, 0, 3, 1, 5)
        return tiles.reshape(-1, down * tile, across * tile, outputs)[:, :height, :width]

    # Pieces that stay in the processor's cache, unless the filters themselves do not.
    at_once = max(_VALUES_IN_CACHE, filters.numel()) // (taps.numel() * inputs)
    pieces = math.ceil(len(maps) / max(1, at_once))
    result = torch.cat([convolve(images) for images in maps.chunk(pieces)])
    return (result if bias is None else result + bias).permute(0, 3, 1, 2)


def winograd_tile(conv: nn.Conv2d, maps: Tensor) -> int | None:
    """The tile that saves most for this input, if any saves enough."""
    kernel, inputs, outputs = conv.kernel_size[0], conv.in_channels, conv.out_channels
    is_simple = conv.kernel_size == (kernel, kernel) and max(*conv.stride, *conv.dilation) == 1
    if not is_simple or kernel**2 * min(inputs, outputs) < _LEAST_TAPS_OF_AN_OUTPUT:
        return None
    sides = _output_sides(conv, maps)
    # Multiplications for an image, forward and backward. Plain ones run at twice the rate.
    costs: dict[int | None, float] = {None: 1.5 * math.prod(sides) * kernel**2 * inputs * outputs}
    for tile in range(3, len(_POINTS) + 3 - kernel):
        tiles, points = math.prod(-(-side // tile) for side in sides), (tile + kernel - 1) ** 2
        if tiles * len(maps) >= _LEAST_TILES:
            transforms = 2 * (points * inputs + tile**2 * outputs)
            costs[tile] = tiles * points * (3 * inputs * outputs + transforms)
    return min(costs, key=costs.__getitem__)


def _output_sides(conv: nn.Conv2d, maps: Tensor) -> list[int]:
    sides = zip(maps.shape[2:], cast(tuple[int, ...], conv.padding), conv.kernel_size, strict=True)
    return [side + 2 * padding - kernel + 1 for side, padding, kernel in sides]


@functools.cache
def _transforms(tile: int, kernel: int, dtype: torch.dtype) -> list[Tensor]:
    """Toom and Cook's matrices in two dimensions: for inputs, for weights and for outputs."""
    size = tile + kernel - 1

    def evaluation(terms: int) -> Tensor:
        powers = torch.tensor(_POINTS[: size - 1]).double()[:, None] ** torch.arange(terms)
        return torch.cat([powers, torch.eye(terms)[-1:]])  # the last point is infinity

    matrices = (evaluation(size).inverse().T, evaluation(kernel), evaluation(tile).T)
    return [torch.kron(each.contiguous(), each.contiguous()).to(dtype) for each in matrices]


@functools.cache
def _taps(sides: tuple[int, ...], beyond: tuple[int, int], *geometry: Any) -> tuple[Tensor, Any]:
    """For each tap and window, the position that it reads: from 1, with 0 for padding.

    It also gives the number of windows down and across a map that is extended by `beyond`.
    """
    numbers = torch.arange(1.0, sides[0] * sides[1] + 1).view(1, 1, *sides)
    numbers = F.pad(numbers, (0, beyond[1], 0, beyond[0]))
    axes = zip(numbers.shape[2:], *geometry, strict=True)
    return F.unfold(numbers, *geometry)[0].long(), tuple(
        (side + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
        for side, kernel, dilation, padding, stride in axes
    )
