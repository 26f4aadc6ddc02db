from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.data.benchmarks.catalogue import has_small_images
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core import Batch, Choice, Family, Method, Need, Network, Task, option, register
from unseen.learners.learner import Protocol
from unseen.support.errors import Unsuitable


class ContextNetwork(Network):
    """Appends to each image, as one more channel, the mean context of its group."""

    uses_other_images = True

    def __init__(self, network: Network, width: int) -> None:
        super().__init__(network.encoder, network.head)
        channels = _add_input_channel(self.encoder)
        self.context = nn.Sequential(
            nn.Conv2d(channels, width, 5, padding=2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 5, padding=2),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, 1, 5, padding=2),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.embed(inputs))

    def embed(self, inputs: Tensor) -> Tensor:
        return self.encoder(torch.cat([inputs, _group_mean(self.context(inputs))], dim=1))

    def present(self, inputs: Tensor, batch: Batch) -> Tensor:
        contexts = [_group_mean(group) for group in batch.by_domain(self.context(inputs))]
        return torch.cat([inputs, torch.cat(contexts)], dim=1)


class _NormalizeImageOnly(nn.Module):
    """Lets the context channel pass. An image that comes without one gets a blank one."""

    def __init__(self, normalize: nn.Module, channels: int) -> None:
        super().__init__()
        self.normalize = normalize
        self.channels = channels

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape[1] == self.channels:
            return F.pad(self.normalize(inputs), (0, 0, 0, 0, 0, 1))
        return torch.cat([self.normalize(inputs[:, :-1]), inputs[:, -1:]], dim=1)


def _group_mean(contexts: Tensor) -> Tensor:
    return contexts.mean(0, keepdim=True).expand_as(contexts)


def _add_input_channel(encoder: Encoder) -> int:
    """Widen the first convolution, and return how many channels an image has."""
    first_stage = next(iter(encoder.stages.values()))
    stem = next((m for m in first_stage.modules() if isinstance(m, nn.Conv2d)), None)
    if stem is None or stem.groups != 1 or stem.in_channels > 3:
        raise Unsuitable(
            "arm adds an input channel to the backbone's first convolution, and this backbone "
            "starts with none. Use a ResNet, a ViT or small-cnn."
        )
    channels, weight = stem.in_channels, stem.weight.detach()
    # Zeros leave a pretrained backbone's features as they were until the context is of use.
    stem.weight = nn.Parameter(torch.cat([weight, torch.zeros_like(weight[:, :1])], dim=1))
    stem.in_channels += 1
    for module in first_stage.modules():
        # Hugging Face embeddings check their input against this number.
        if getattr(module, "num_channels", None) == channels:
            vars(module)["num_channels"] = channels + 1
    encoder.normalize = _NormalizeImageOnly(encoder.normalize, channels)
    return channels


@register
class Arm(Method):
    """Adapts to a domain through a context image, computed from unlabelled images of it."""

    name = "arm"
    family = Family.CONTEXT
    paper = "Zhang et al., Adaptive Risk Minimization, NeurIPS 2021"
    needs = frozenset({Need.PIXELS, Need.DOMAINS})
    preset_options = {"scratch": {"width": 16}}
    domainbed_name = "ARM"

    @dataclass(frozen=True)
    class Options:
        width: int = option(64, "Channels of the context network", least=1)

    @classmethod
    def protocol(cls, benchmark: str | None) -> Protocol:
        return {} if has_small_images(benchmark) else {"batch_size": (8, Choice(8))}

    def check(self, task: Task) -> None:
        if task.settings.train_from is not None:
            raise Unsuitable(
                "arm trains the backbone's first layer, which train_from freezes. "
                "Set train_from=none."
            )

    def adapt_network(self, network: Network, task: Task) -> Network:
        return ContextNetwork(network, self.options.width)
