"""Where in an image a model found its answer, from one backward pass.

At each stage of the backbone, the log-odds of the class have a gradient g at each place. Take d,
what the image adds there to a blank image's features, less its mean over the places. Levelling the
place would cost about d·g, and at most |d||g|. The first alone is noisy, and the second alone marks
whatever stands out, read or not. The heatmap is their product, each summed over the stages, times
how far the pixels there are from the image's mean colour.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor, nn

from unseen.data.images.decode import resize
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.layers import SideBySide, twin
from unseen.deep.features.in_model import FastFeatures
from unseen.model.model import Model

_BLOCKS_READ = 2 / 3
"""Of a transformer. Later tokens no longer describe their own patch."""
_MOST_CONVOLUTIONS = 6
_FEWEST_PLACES = 3
_REGISTER_NORM = 4
"""As a multiple of the median patch's."""
_BLUR = 1 / 28
_SMALLEST_PICTURE, _LARGEST_PICTURE = 224, 1024
_COLD, _WARM, _HOT = (70, 0, 140), (240, 40, 0), (255, 240, 60)
_OPACITY = 0.7


class Explainer:
    """Draws one model's heatmaps, in one thread at a time.

    One that is `like` another, on the same frozen backbone, saves the pass of a blank image.
    """

    def __init__(self, model: Model, like: "Explainer | None" = None) -> None:
        self.model = model
        # Twins, so that the hooks never see another thread's images.
        self._frozen, self._network = twin(_in_float32(model.frozen)), twin(model.network)
        self._outputs = list(map(_recorded, _stages(model, self._frozen, self._network.encoder)))
        self._blank: list[list[Tensor]]
        if like and model.backbone and like.model.backbone is model.backbone:
            self._blank = like._blank
        else:
            # Or position embeddings would pass for something that the image shows.
            _, members = self._trace(torch.full((3, model.image_size, model.image_size), 0.5))
            self._blank = [[output.detach() for output in outputs] for outputs in members]

    @torch.enable_grad()
    def heatmap(self, image: Image.Image, code: int) -> np.ndarray:
        """From 0 to 1 over the square that the model sees: what speaks for the class `code`."""
        from scipy.ndimage import gaussian_filter  # slow to import, and prediction does without

        side = self.model.image_size
        pixels = torch.from_numpy(resize(image, side)) / 255
        logits, members = self._trace(pixels)
        log_odds = logits[code] - torch.cat([logits[:code], logits[code + 1 :]]).logsumexp(0)
        every = [output for outputs in members for output in outputs]
        slopes = map(_planes, torch.autograd.grad(log_odds, every, materialize_grads=True))
        heat = np.zeros((side, side), np.float32)
        for outputs, blanks in zip(members, self._blank, strict=True):
            kept = ~_registers([*outputs, *blanks])
            added = [_planes(out - blank) for out, blank in zip(outputs, blanks, strict=True)]
            heat += _heat([(values * kept, next(slopes) * kept) for values in added], side)
        contrast = _centred(pixels).square().sum(0).numpy()
        heat *= np.sqrt(gaussian_filter(contrast, side * _BLUR / 2))
        blurred = gaussian_filter(heat, side * _BLUR, mode="constant")
        return blurred / max(blurred.max(), np.finfo(np.float32).tiny)

    @torch.enable_grad()
    def _trace(self, pixels: Tensor) -> tuple[Tensor, list[list[Tensor]]]:
        """The logits, and each backbone's stages' outputs, or the image if it has none."""
        model = self.model
        images = pixels[None].to(model.device).requires_grad_()
        try:
            inputs = to_grey(images) if model.task.settings.channels == 1 else images
            logits = self._network(self._frozen(inputs))[0] / model.calibration.temperature
            return logits, [list(outputs) or [images] for outputs in self._outputs]
        finally:
            for outputs in self._outputs:
                outputs.clear()


def overlay(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The heatmap in colour over the image in grey, whose own colours would pass for heat."""
    longest = min(max(*image.size, _SMALLEST_PICTURE), _LARGEST_PICTURE)
    width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
    grey = image.convert("L").resize((width, height)).convert("RGB")
    levels = Image.fromarray((heat * 255).astype(np.uint8)).resize(grey.size)
    colours = ImageOps.colorize(levels, _COLD, _HOT, _WARM)
    return Image.composite(colours, grey, levels.point(lambda v: _OPACITY * min(2.5 * v, 255)))


def _heat(stages: Sequence[tuple[Tensor, Tensor]], side: int) -> np.ndarray:
    """One backbone's map, whose sum is the evidence that it holds."""
    evidence, reach = torch.zeros(2, side, side)
    held = 0.0
    for values, slopes in stages:
        offsets = _centred(values)
        cost, bound = (offsets * slopes).sum(0), offsets.norm(dim=0) * slopes.norm(dim=0)
        both = F.interpolate(torch.stack([cost, bound])[None], side, mode="bilinear")[0]
        both /= both.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
        evidence += both[0].clamp_min(0)
        reach += both[1]
        held += cost.clamp_min(0).sum().item() / len(stages)
    heat = evidence * reach
    return (heat / heat.sum().clamp_min(1e-30) * held).numpy()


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


def _in_float32(frozen: nn.Module) -> nn.Module:
    if isinstance(frozen, SideBySide):
        return SideBySide(map(_in_float32, frozen))
    return frozen.encoder if isinstance(frozen, FastFeatures) else frozen


def _stages(model: Model, frozen: nn.Module, trained: Encoder) -> Iterator[Sequence[nn.Module]]:
    """For each backbone, the modules whose outputs are read."""
    encoders: list[Any] = [trained]
    if model.task.inputs == "features":
        encoders = list(frozen) if isinstance(frozen, SideBySide) else [frozen]
    cached = list(frozen.children())[1:] if model.task.inputs == "maps" else []
    for encoder in encoders:
        stages: Sequence[nn.Module] = [*cached, *encoder.stages.values()]
        if encoder.layout == "tokens":
            stages = stages[: math.ceil(_BLOCKS_READ * len(stages))]
        elif encoder.layout == "vectors":  # a network that could not be cut into stages
            layers = [module for module in encoder.modules() if isinstance(module, nn.Conv2d)]
            stages = layers[:: max(1, math.ceil(len(layers) / _MOST_CONVOLUTIONS))]
        yield stages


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
