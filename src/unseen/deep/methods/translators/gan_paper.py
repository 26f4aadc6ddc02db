"""The paper's StarGAN, conditioned on source and destination. Images are in [-1, 1]."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.methods.parts.layers import descend
from unseen.deep.methods.translators.gan_game import Draw, Examples, Game, GanShape
from unseen.deep.methods.translators.sample import Cells
from unseen.support.seeds import derive_seed

_WIDTH = 64
_RESIDUAL_BLOCKS = 6
_MOST_HALVINGS = 6
_LR = 1e-4
_CRITIC_STEPS = 5
_GRADIENT_WEIGHT = 10.0
_CYCLE_WEIGHT = 10.0


class PaperGenerator(nn.Module):
    def __init__(self, shape: GanShape) -> None:
        super().__init__()
        self.domains = shape.domains
        width = _WIDTH
        self.layers = nn.Sequential(
            *_unit(nn.Conv2d, shape.channels + 2 * shape.domains, width, 7, 1, 3),
            *_unit(nn.Conv2d, width, 2 * width, 4, 2, 1),
            *_unit(nn.Conv2d, 2 * width, 4 * width, 4, 2, 1),
            *(_Residual(4 * width) for _ in range(_RESIDUAL_BLOCKS)),
            *_unit(nn.ConvTranspose2d, 4 * width, 2 * width, 4, 2, 1),
            *_unit(nn.ConvTranspose2d, 2 * width, width, 4, 2, 1),
            nn.Conv2d(width, shape.channels, 7, 1, 3, bias=False),
            nn.Tanh(),
        )

    def forward(self, images: Tensor, source: Tensor, destination: Tensor) -> Tensor:
        one_hot = torch.eye(self.domains, dtype=images.dtype, device=images.device)
        route = torch.cat([one_hot[source], one_hot[destination]], dim=1)
        planes = route[:, :, None, None].expand(-1, -1, *images.shape[2:])
        return self.layers(torch.cat([images, planes], dim=1))


class PaperDiscriminator(nn.Module):
    """Four halvings at 28 pixels and six at 224, as in the paper; other sizes follow suit."""

    def __init__(self, shape: GanShape) -> None:
        super().__init__()
        halvings = min(shape.side.bit_length() - 1, _MOST_HALVINGS)
        layers: list[nn.Module] = []
        channels = shape.channels
        for level in range(halvings):
            layers += [nn.Conv2d(channels, _WIDTH * 2**level, 4, 2, 1), nn.LeakyReLU(0.01)]
            channels = _WIDTH * 2**level
        self.body = nn.Sequential(*layers)
        self.critic = nn.Conv2d(channels, 1, 3, 1, 1, bias=False)
        self.domain = nn.Conv2d(channels, shape.domains, shape.side // 2**halvings, bias=False)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The critic's map, and the domain logits."""
        maps = self.body(images)
        return self.critic(maps), self.domain(maps).flatten(1)


class PaperGame(Game):
    """WGAN-GP with a domain classifier and a cycle loss; the generator moves every fifth step."""

    default_steps = 100_000
    new_generator = PaperGenerator
    augments = True

    def __init__(self, shape: GanShape, steps: int, device: torch.device) -> None:
        super().__init__(shape, steps, device)
        self.result = PaperGenerator(shape).to(device)
        self.discriminator = PaperDiscriminator(shape).to(device)
        self.generator_optimizer = self.adam([self.result.parameters()], [_LR], 0.999)
        self.discriminator_optimizer = self.adam([self.discriminator.parameters()], [_LR], 0.999)

    @staticmethod
    def draw(cells: Cells, index: int, size: int, random: np.random.Generator) -> Draw:
        """Shuffled passes over the pooled sources."""
        total = len(cells.labels)
        epoch, batch = divmod(index, -(-total // size))
        order = np.random.default_rng(derive_seed("stargan pass", epoch)).permutation(total)
        rows = order[batch * size : (batch + 1) * size]
        return Draw(rows, random.permutation(cells.domains[rows]))

    def play(self, index: int, examples: Examples) -> dict[str, Tensor]:
        images, _, source, destination = examples
        generator_moves = (index + 1) % _CRITIC_STEPS == 0
        with torch.set_grad_enabled(generator_moves):
            fakes = self.result(images, source, destination)

        real_map, real_logits = self.discriminator(images)
        critic = self.discriminator(fakes.detach())[0].mean() - real_map.mean()
        real_domain = F.cross_entropy(real_logits, source)
        gradient = self._gradient_penalty(images, fakes.detach())
        descend(self.discriminator_optimizer, [critic, real_domain, _GRADIENT_WEIGHT * gradient])
        losses = {"critic": critic, "real_domain": real_domain, "gradient_penalty": gradient}
        if not generator_moves:
            return losses

        fake_map, fake_logits = self.discriminator(fakes)
        fooling = -fake_map.mean()
        fake_domain = F.cross_entropy(fake_logits, destination)
        cycle = F.l1_loss(self.result(fakes, destination, source), images)
        descend(self.generator_optimizer, [fooling, fake_domain, _CYCLE_WEIGHT * cycle])
        return {**losses, "generator": fooling, "fake_domain": fake_domain, "cycle": cycle}

    def _gradient_penalty(self, images: Tensor, fakes: Tensor) -> Tensor:
        share = torch.rand(len(images), 1, 1, 1, device=images.device)
        mixed = torch.lerp(fakes, images, share).requires_grad_()
        (slope,) = torch.autograd.grad(self.discriminator(mixed)[0].sum(), mixed, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = (_unit(nn.Conv2d, width, width, 3, 1, 1) for _ in range(2))
        self.layers = nn.Sequential(*first, *second[:-1])

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)


def _unit(
    kind: type[nn.Conv2d | nn.ConvTranspose2d],
    inputs: int,
    outputs: int,
    kernel: int,
    stride: int,
    padding: int,
) -> list[nn.Module]:
    convolution = kind(inputs, outputs, kernel, stride, padding, bias=False)
    # No running statistics: translation uses each image's own, in training and after it.
    return [convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU()]
