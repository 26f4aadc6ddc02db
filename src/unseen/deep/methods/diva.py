import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from unseen.deep.core import (
    Family,
    Method,
    Need,
    Network,
    Setup,
    Step,
    Task,
    Term,
    Terms,
    option,
    register,
)

DOMAIN_ENCODER = "diva-domain"
RESIDUAL_ENCODER = "diva-residual"
_DECODER_WIDTH = 32


def _gaussian(mean: Tensor, raw_scale: Tensor) -> Normal:
    return Normal(mean, F.softplus(raw_scale) + 1e-5, validate_args=False)


def _split_gaussian(values: Tensor) -> Normal:
    return _gaussian(*values.chunk(2, dim=1))


class _LatentHead(nn.Module):
    """Features to the class latent's mean, and that to logits."""

    def __init__(self, width: int, latent: int, classes: int) -> None:
        super().__init__()
        self.mean = nn.Linear(width, latent)
        self.classifier = nn.Sequential(nn.ReLU(), nn.Linear(latent, classes))

    def forward(self, features: Tensor) -> Tensor:
        return self.classifier(self.mean(features))


class _Decoder(nn.Module):
    """Latents to a distribution over each pixel's level: N×levels×C×side×side logits."""

    def __init__(self, latents: int, levels: int, channels: int, side: int) -> None:
        super().__init__()
        self.levels, self.side = levels, side
        start, width = math.ceil(side / 4), _DECODER_WIDTH
        self.layers = nn.Sequential(
            nn.Linear(latents, width * start * start),
            nn.ReLU(),
            nn.Unflatten(1, (width, start, start)),
            nn.ConvTranspose2d(width, width, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(width, width // 2, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width // 2, levels * channels, 1),
        )

    def forward(self, latents: Tensor) -> Tensor:
        logits = self.layers(latents)[:, :, : self.side, : self.side]
        return logits.unflatten(1, (self.levels, -1))

    def loss(self, latents: Tensor, pixels: Tensor) -> Tensor:
        """The negative log-likelihood of an image, averaged over the batch."""
        if pixels.shape[-1] != self.side:
            # MPS pools only to a side that divides the image's.
            poolable = pixels.cpu() if pixels.is_mps else pixels
            pixels = F.adaptive_avg_pool2d(poolable, self.side).to(pixels.device)
        targets = (pixels.clamp(0, 1) * (self.levels - 1)).round().long()
        return F.cross_entropy(self(latents), targets, reduction="none").sum() / len(pixels)


@register
class Diva(Method):
    """A variational autoencoder with separate latents for class, domain and the rest."""

    name = "diva"
    family = Family.FACTORS
    paper = "Ilse et al., DIVA: Domain Invariant Variational Autoencoders, MIDL 2020"
    needs = frozenset({Need.PIXELS, Need.DOMAINS})
    preset_options = {"scratch": {"levels": 16}}

    @dataclass(frozen=True)
    class Options:
        latent: int = option(64, "Dimensions of each of the three latents", least=1)
        class_weight: float = option(3500.0, "Class loss against an image's likelihood", least=1)
        domain_weight: float = option(2000.0, "Domain loss against an image's likelihood")
        beta: float = option(1.0, "Final weight of the KL terms")
        warmup: float = option(0.2, "Fraction of the run over which beta rises from 0", most=1)
        levels: int = option(256, "Levels of the pixel likelihood", least=2, most=256)
        side: int = option(32, "Larger images are reconstructed at this side", least=4)

    def adapt_network(self, network: Network, task: Task) -> Network:
        head = _LatentHead(network.encoder.width, self.options.latent, len(task.classes))
        return Network(network.encoder, head)

    def add_encoders(self, setup: Setup) -> None:
        self.domain_encoder = setup.add_encoder(DOMAIN_ENCODER)
        self.residual_encoder = setup.add_encoder(RESIDUAL_ENCODER)

    def build(self, setup: Setup) -> None:
        options, task = self.options, setup.task
        width, latent = setup.network.encoder.width, options.latent
        self.class_scale = nn.Linear(width, latent)
        self.domain_posterior = nn.Linear(width, 2 * latent)
        self.residual_posterior = nn.Linear(width, 2 * latent)
        self.class_prior = _conditional_prior(len(task.classes), latent)
        self.domain_prior = _conditional_prior(len(task.domains), latent)
        self.domain_classifier = nn.Sequential(nn.ReLU(), nn.Linear(latent, len(task.domains)))
        channels, side = setup.input_shape[0], min(setup.input_shape[-1], options.side)
        self.decoder = _Decoder(3 * latent, options.levels, channels, side)

    def task_loss(self, step: Step) -> Tensor:
        latent = self._class_posterior(step).rsample()
        classifier = step.network.head.get_submodule("classifier")
        return F.cross_entropy(classifier(latent), step.batch.labels)

    def terms(self, step: Step) -> Terms:
        options, batch = self.options, step.batch
        of_class = self._class_posterior(step)
        of_domain = _split_gaussian(self.domain_posterior(step.encoded(DOMAIN_ENCODER).features))
        of_rest = _split_gaussian(self.residual_posterior(step.encoded(RESIDUAL_ENCODER).features))
        zeros = torch.zeros_like(of_rest.mean)
        divergence = (
            kl_divergence(of_class, _split_gaussian(self.class_prior(batch.labels)))
            + kl_divergence(of_domain, _split_gaussian(self.domain_prior(batch.domains)))
            + kl_divergence(of_rest, Normal(zeros, zeros + 1, validate_args=False))
        )
        domain_latent = of_domain.rsample()
        latents = torch.cat([domain_latent, of_rest.rsample(), of_class.rsample()], dim=1)
        domain_loss = F.cross_entropy(self.domain_classifier(domain_latent), batch.domains)
        beta = options.beta * (min(step.progress / options.warmup, 1) if options.warmup else 1)
        # The paper's loss over its class weight: the task loss then has the scale others expect.
        unit = 1 / options.class_weight
        return {
            "reconstruction": Term(self.decoder.loss(latents, batch.inputs), unit),
            "kl": Term(divergence.sum(1).mean(), beta * unit),
            "domain": Term(domain_loss, options.domain_weight * unit),
        }

    def _class_posterior(self, step: Step) -> Normal:
        mean = step.network.head.get_submodule("mean")
        return _gaussian(mean(step.features), self.class_scale(step.features))


def _conditional_prior(values: int, latent: int) -> nn.Module:
    return nn.Sequential(nn.Embedding(values, latent), nn.ReLU(), nn.Linear(latent, 2 * latent))
