"""Where in an image a model found its answer, from one backward pass.

At each stage of the backbone, the log-odds of the class have a gradient g at each place. Take d,
what the image adds there to a blank image's features, less its mean over the places. Levelling the
place would cost about d·g, and at most |d||g|. The first alone is noisy, and the second alone marks
whatever stands out, read or not. The heatmap is their product, each summed over the stages, times
how far the pixels there are from the image's mean colour.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.layers import twin
from unseen.encoders.pictures import as_heatmap

_BLOCKS_READ = 2 / 3
"""Of a transformer. Later tokens no longer describe their own patch."""
_MOST_CONVOLUTIONS = 6
_FEWEST_PLACES = 3
_CONTRAST_BLUR = 1 / 56
_REGISTER_NORM = 4
"""As a multiple of the median patch's."""


class StageGradients:
    """The evidence for a score in one backbone's stages. For one thread at a time.

    It adds hooks to `encoder` and `earlier`, the frozen stages before it, so give it twins.
    """

    def __init__(
        self,
        forward: nn.Module,
        encoder: Encoder,
        image_size: int,
        channels: int,
        earlier: Sequence[nn.Module] = (),
    ) -> None:
        self._forward, self._grey = forward, channels == 1
        self._outputs = _recorded(_stages(encoder, earlier))
        # Or position embeddings would pass for something that the image shows.
        _, outputs = self._trace(torch.full((3, image_size, image_size), 0.5))
        self._blanks = [output.detach() for output in outputs]

    @torch.enable_grad()
    def evidence(self, pixels: np.ndarray, score: Callable[[Tensor], Tensor]) -> np.ndarray:
        """S×S: what raises `score` of the network's output for these uint8 pixels."""
        result, outputs = self._trace(torch.tensor(pixels) / 255)
        slopes = torch.autograd.grad(score(result), outputs, materialize_grads=True)
        kept = ~_registers([*outputs, *self._blanks])
        stages = [
            (_planes(output - blank) * kept, _planes(slope) * kept)
            for output, blank, slope in zip(outputs, self._blanks, slopes, strict=True)
        ]
        return _heat(stages, pixels)

    @torch.enable_grad()
    def _trace(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The network's output, and its stages' outputs, or the image if it has none."""
        device = next(self._forward.parameters(), image).device
        images = image[None].to(device).requires_grad_()
        try:
            result = self._forward(to_grey(images) if self._grey else images)[0]
            return result, list(self._outputs) or [images]
        finally:
            self._outputs.clear()


class NetworkExplainer:
    """Draws the heatmaps of a network that trains on pixels, or on maps from `frozen` stages."""

    def __init__(
        self,
        frozen: nn.Module,
        network: Any,
        inputs: str,
        image_size: int,
        channels: int,
        temperature: float,
    ) -> None:
        frozen, network = twin(frozen), twin(network)
        earlier = list(frozen.children())[1:] if inputs == "maps" else []
        whole = nn.Sequential(frozen, network)
        self._gradients = StageGradients(whole, network.encoder, image_size, channels, earlier)
        self._temperature = temperature

    def heatmap(self, pixels: np.ndarray, code: int, has_rivals: bool = True) -> np.ndarray:
        """S×S in 0-1: what speaks for the class `code` in uint8 3×S×S pixels."""

        def score(logits: Tensor) -> Tensor:
            return log_odds(logits / self._temperature, code, has_rivals)

        return as_heatmap([self._gradients.evidence(pixels, score)], pixels.shape[-1])


def log_odds(logits: Tensor, code: int, has_rivals: bool) -> Tensor:
    """Of a class against the others. A label or a number has no rivals."""
    rivals = torch.cat([logits[:code], logits[code + 1 :]])
    return logits[code] - rivals.logsumexp(0) if has_rivals else logits[code]


def _heat(stages: Sequence[tuple[Tensor, Tensor]], pixels: np.ndarray) -> np.ndarray:
    """One backbone's map, whose sum is the evidence that it holds."""
    side, held = pixels.shape[-1], 0.0
    evidence, reach = torch.zeros(2, side, side)
    for values, slopes in stages:
        offsets = _centred(values)
        cost, bound = (offsets * slopes).sum(0), offsets.norm(dim=0) * slopes.norm(dim=0)
        both = F.interpolate(torch.stack([cost, bound])[None], side, mode="bilinear")[0]
        both /= both.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
        evidence += both[0].clamp_min(0)
        reach += both[1]
        held += cost.clamp_min(0).sum().item() / len(stages)
    contrast = np.square(pixels - pixels.mean((1, 2), keepdims=True)).sum(0)
    heat = (evidence * reach).numpy() * np.sqrt(gaussian_filter(contrast, side * _CONTRAST_BLUR))
    return heat / max(heat.sum(), 1e-30) * held


def _centred(planes: Tensor) -> Tensor:
    return planes - planes.mean((1, 2), keepdim=True)


def _registers(outputs: Sequence[Tensor]) -> Tensor:
    """The patches that a transformer takes over as memory, which say nothing of their place.

    They grow a huge norm (Darcet et al., Vision Transformers Need Registers, ICLR 2024). One that
    is large from the first stage on is only a bright mark on a plain image.
    """
    norms = [_planes(output).norm(dim=0) for output in outputs if output.ndim == 3]
    if not norms:
        return torch.tensor(False)
    ratios = torch.stack([each / each.median() for each in norms])
    return (ratios.amax(0) > _REGISTER_NORM) & (ratios[0] < _REGISTER_NORM / 2)


def _planes(values: Tensor) -> Tensor:
    """C×H×W. A transformer's patches come after its other tokens."""
    one = values.detach()[0].float().cpu()
    if one.ndim == 3:
        return one
    grid = math.isqrt(len(one))
    return one[-grid * grid :].T.unflatten(1, (grid, grid))


def _stages(encoder: Encoder, earlier: Sequence[nn.Module]) -> Sequence[nn.Module]:
    """The modules whose outputs are read."""
    stages = [*earlier, *encoder.stages.values()]
    if encoder.layout == "tokens":
        return stages[: math.ceil(_BLOCKS_READ * len(stages))]
    if encoder.layout == "vectors":  # a network that could not be cut into stages
        layers = [module for module in encoder.modules() if isinstance(module, nn.Conv2d)]
        return layers[:: max(1, math.ceil(len(layers) / _MOST_CONVOLUTIONS))]
    return stages


def _recorded(stages: Sequence[nn.Module]) -> list[Tensor]:
    """A list that gets these modules' outputs, where they still have places."""
    outputs: list[Tensor] = []

    def record(module: nn.Module, inputs: object, output: Tensor) -> None:
        places = math.isqrt(output.shape[1]) if output.ndim == 3 else output.shape[-1]
        if output.requires_grad and output.ndim > 2 and places >= _FEWEST_PLACES:
            outputs.append(output)

    for stage in stages:
        stage.register_forward_hook(record)
    return outputs
