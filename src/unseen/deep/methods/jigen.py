from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import Batch, Family, Method, Need, Setup, Step, Term, Terms, option, register

ORDER = "jigen.order"
"""The factor that holds each image's tile order. Order 0 leaves the image whole."""

_GRID = 3
_TILES = _GRID * _GRID
_CANDIDATES = 5000


@register
class JiGen(Method):
    """Learns shape by also solving jigsaw puzzles made of some of the images."""

    name = "jigen"
    family = Family.IMAGES
    paper = "Carlucci et al., Domain Generalization by Solving Jigsaw Puzzles, CVPR 2019"
    needs = frozenset({Need.PIXELS})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.7, "Weight of the puzzle loss")
        whole: float = option(0.9, "Probability that an image is not offered for shuffling", most=1)
        permutations: int = option(30, "Tile orders beside the identity", least=1, most=1000)
        grey_tiles: float = option(0.1, "Probability that a tile is turned grey", most=1)
        classify_shuffled: bool = option(False, "Apply the class loss to shuffled images too")

    def build(self, setup: Setup) -> None:
        self.orders = nn.Buffer(distant_orders(self.options.permutations))
        self.order_head = setup.new_head(len(self.orders))

    def alter_batch(self, batch: Batch) -> Batch:
        count, device = len(batch), batch.labels.device
        offered = torch.rand(count, device=device) >= self.options.whole
        order = torch.randint(len(self.orders), (count,), device=device) * offered
        grey = torch.rand(count, _TILES, device=device) < self.options.grey_tiles
        inputs = rearranged(batch.inputs, self.orders[order], grey)
        return replace(batch, inputs=inputs, factors={**batch.factors, ORDER: order})

    def task_loss(self, step: Step) -> Tensor:
        losses = F.cross_entropy(step.logits, step.batch.labels, reduction="none")
        if self.options.classify_shuffled:
            return losses.mean()
        whole = step.batch.factors[ORDER] == 0
        return (losses * whole).sum() / whole.sum().clamp_min(1)

    def terms(self, step: Step) -> Terms:
        loss = F.cross_entropy(self.order_head(step.features), step.batch.factors[ORDER])
        return {"puzzle": Term(loss, self.options.weight)}


def distant_orders(count: int) -> Tensor:
    """The identity, then `count` orders, each as far in Hamming distance from the rest as found."""
    generator = torch.Generator().manual_seed(0)
    candidates = torch.rand(_CANDIDATES, _TILES, generator=generator).argsort(1)
    chosen = [torch.arange(_TILES)]
    nearest = torch.full((_CANDIDATES,), _TILES)
    for _ in range(count):
        nearest = nearest.minimum((candidates != chosen[-1]).sum(1))
        chosen.append(candidates[nearest.argmax()])
    return torch.stack(chosen)


def rearranged(images: Tensor, orders: Tensor, grey: Tensor) -> Tensor:
    """Each image with tile `orders[i, j]` at place j, and grey where `grey[i, j]`.

    Where a side does not divide by three, its last one or two pixels stay in place.
    """
    count, channels = images.shape[:2]
    height, width = images.shape[2] // _GRID, images.shape[3] // _GRID
    puzzle = images[:, :, : height * _GRID, : width * _GRID]
    tiles = puzzle.reshape(count, channels, _GRID, height, _GRID, width).permute(0, 2, 4, 1, 3, 5)
    tiles = tiles.flatten(1, 2)[torch.arange(count, device=images.device)[:, None], orders]
    tiles = torch.where(grey[:, :, None, None, None], tiles.mean(2, keepdim=True), tiles)
    joined = tiles.unflatten(1, (_GRID, _GRID)).permute(0, 3, 1, 4, 2, 5).reshape(puzzle.shape)
    result = images.clone()
    result[:, :, : height * _GRID, : width * _GRID] = joined
    return result
