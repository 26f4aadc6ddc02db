"""A StarGAN that learns in minutes on a CPU. Images are in [-1, 1]."""

import copy
import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.methods.parts.layers import descend
from unseen.deep.methods.translators.gan_game import Draw, Examples, Game, GanShape
from unseen.deep.methods.translators.geometry import exponential, homogeneous, resample
from unseen.deep.methods.translators.sample import Cells

_DISCRIMINATOR_LR = 1e-3
_GENERATOR_LRS = (2.5e-4, 6e-3)
"""For the convolutions, and for the poses and tones."""
_CYCLE_WEIGHT = 2.0
_R1_WEIGHT = 1.0
_R1_EVERY = 4
_AVERAGED_FRACTION = 0.1


class FastGenerator(nn.Module):
    """Moves and tints the image by the two domains' poses and tones, then adds a residual.

    Convolutions take many thousands of steps to learn to move pixels far; a sampling grid does
    it with six numbers a domain. The tones lift flat black or white out of the final clamp, where
    no gradient would reach it. The convolutions are left with texture and local colour.
    """

    def __init__(self, shape: GanShape, width: int = 32) -> None:
        super().__init__()
        self.poses = nn.Parameter(torch.zeros(shape.domains, 2, 3))
        self.tones = nn.Parameter(torch.zeros(shape.domains, 2, shape.channels, 1, 1))
        self.polarities = nn.Buffer(torch.ones(shape.domains))
        self.pivots = nn.Buffer(torch.zeros(shape.domains, shape.channels, 1, 1))
        self.widths = [width, 2 * width, 2 * width, 2 * width, width]
        self.leaving = nn.Embedding(shape.domains, 2 * sum(self.widths))
        self.arriving = nn.Embedding(shape.domains, 2 * sum(self.widths))
        self.enter = nn.Conv2d(shape.channels + 2, width, 4, 2, 1)
        self.down = nn.Conv2d(width, 2 * width, 3, 2, 1)
        self.blocks = nn.ModuleList(nn.Conv2d(2 * width, 2 * width, 3, 1, 1) for _ in range(2))
        self.up = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.paint = nn.Conv2d(width, 4 * shape.channels, 3, 1, 1, bias=False)
        for table in (self.leaving, self.arriving):
            nn.init.normal_(table.weight, std=0.3)
        nn.init.zeros_(self.paint.weight)

    def forward(self, images: Tensor, source: Tensor, destination: Tensor) -> Tensor:
        def change(table: Tensor) -> Tensor:
            return table.index_select(0, destination) - table.index_select(0, source)

        contrast, brightness = change(self.tones).unbind(1)
        moved = resample(images, exponential(homogeneous(-change(self.poses))))
        leaving, arriving = (self.polarities[d].view(-1, 1, 1, 1) for d in (source, destination))
        moved = (moved * leaving - self.pivots[source]) * contrast.exp()
        moved = (moved + brightness + self.pivots[destination]) * arriving
        condition = (self.leaving(source) + self.arriving(destination))[:, :, None, None]
        styles = iter(condition.split([2 * width for width in self.widths], dim=1))

        def styled(maps: Tensor) -> Tensor:
            gain, shift = next(styles).chunk(2, dim=1)
            return F.leaky_relu(torch.addcmul(shift, maps, gain + 1), 0.2)

        fine = styled(self.enter(_with_coordinates(moved)))
        coarse = styled(self.down(fine))
        for block in self.blocks:
            coarse = coarse + styled(block(coarse))
        residual = F.pixel_shuffle(self.paint(styled(fine + self.up(coarse))), 2)
        return (moved + residual).clamp(-1, 1)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *more: Any) -> None:
        for name, neutral in self.named_buffers(recurse=False):  # 0.1.0 stored none
            state.setdefault(prefix + name, neutral)
        super()._load_from_state_dict(state, prefix, *more)


class CellDiscriminator(nn.Module):
    """Is this a real image of this class in this domain? Theorem 2 asks for just that match."""

    def __init__(self, shape: GanShape, width: int = 32, hidden: int = 128) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        channels, side = shape.channels, shape.side
        while side > 4 or not layers:
            wider = min(width * 2 ** (len(layers) // 2), 2 * width)
            layers += [nn.Conv2d(channels, wider, 3, 2, 1), nn.LeakyReLU(0.2)]
            channels, side = wider, math.ceil(side / 2)
        layers += [nn.Flatten(), nn.Linear(channels * side**2, hidden), nn.LeakyReLU(0.2)]
        self.body = nn.Sequential(*layers)
        self.classes = shape.classes
        # The classes of a domain share a part, so that rare ones learn from the others.
        self.of_domain = nn.Embedding(shape.domains, hidden)
        self.of_cell = nn.Embedding(shape.domains * shape.classes, hidden)
        for module in self.body:
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(module.weight, a=0.2)
        for table in (self.of_domain, self.of_cell):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, images: Tensor, domains: Tensor, labels: Tensor) -> Tensor:
        direction = self.of_domain(domains) + self.of_cell(domains * self.classes + labels)
        return (self.body(images) * direction).sum(1)


class FastGame(Game):
    """Logistic loss with a lazy R1 penalty, a cycle loss, and an averaged generator."""

    default_steps = 1000
    new_generator = FastGenerator

    def __init__(self, shape: GanShape, steps: int, device: torch.device) -> None:
        super().__init__(shape, steps, device)
        self.generator = FastGenerator(shape).to(device)
        self.discriminator = CellDiscriminator(shape).to(device)
        self.result = copy.deepcopy(self.generator).requires_grad_(False)
        coarse = list(self.generator.parameters(recurse=False))
        fine = [p for layer in self.generator.children() for p in layer.parameters()]
        self.generator_optimizer = self.adam([fine, coarse], _GENERATOR_LRS, 0.99)
        self.discriminator_optimizer = self.adam(
            [self.discriminator.parameters()], [_DISCRIMINATOR_LR], 0.99
        )

    @staticmethod
    def draw(cells: Cells, index: int, size: int, random: np.random.Generator) -> Draw:
        rows = cells.balanced_rows(size, random)
        return Draw(rows, cells.domains_with(cells.labels[rows], random))

    def play(self, index: int, examples: Examples) -> dict[str, Tensor]:
        images, labels, source, destination = examples
        self._slow_down(index)
        fakes = self.generator(images, source, destination)
        losses = self._discriminator_losses(index, examples, fakes.detach())
        descend(self.discriminator_optimizer, losses.values())

        fooling = F.softplus(-self.discriminator(fakes, destination, labels)).mean()
        cycle = F.l1_loss(self.generator(fakes, destination, source), images)
        descend(self.generator_optimizer, [fooling, _CYCLE_WEIGHT * cycle])
        self._average(index)
        return {**losses, "generator": fooling, "cycle": cycle}

    def _slow_down(self, index: int) -> None:
        """The generator circles its goal at a constant rate, and settles as that falls."""
        for group, lr in zip(self.generator_optimizer.param_groups, _GENERATOR_LRS, strict=True):
            group["lr"] = lr * (1 - index / self.steps)

    def _discriminator_losses(
        self, index: int, examples: Examples, fakes: Tensor
    ) -> dict[str, Tensor]:
        images, labels, source, destination = examples
        scores = self.discriminator(
            torch.cat([images, fakes]), torch.cat([source, destination]), labels.repeat(2)
        )
        real, fake = scores.chunk(2)
        losses = {"discriminator": (F.softplus(-real) + F.softplus(fake)).mean()}
        if index % _R1_EVERY == 0:
            probed = images.detach().requires_grad_()
            score = self.discriminator(probed, source, labels).sum()
            (slope,) = torch.autograd.grad(score, probed, create_graph=True)
            losses["r1"] = slope.square().sum() * (_R1_WEIGHT * _R1_EVERY / 2 / len(images))
        return losses

    @torch.no_grad()
    def _average(self, index: int) -> None:
        share = 1 / (1 + _AVERAGED_FRACTION * index)
        torch._foreach_lerp_(
            list(self.result.parameters()), list(self.generator.parameters()), share
        )


def _with_coordinates(images: Tensor) -> Tensor:
    count, _, side, _ = images.shape
    across = torch.linspace(-1, 1, side, device=images.device).expand(count, 1, side, side)
    return torch.cat([images, across, across.mT], dim=1)
