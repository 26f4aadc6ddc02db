"""Where in an image a model found its answer, from one backward pass.

At each stage of the backbone, a place's features differ from the image's mean by d, and the
log-odds of the class have the gradient g there. Levelling the place would cost about d·g, and
at most |d||g|. The first alone is noisy. The second alone marks whatever stands out, read or not.
The heatmap is their product, each summed over the stages.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from unseen.backbones.adapters import to_grey
from unseen.backbones.encoder import Encoder
from unseen.backbones.layers import SideBySide, twin
from unseen.data.images.decode import resize
from unseen.features.in_model import FastFeatures
from unseen.inference.model import Model

_BLOCKS_READ = 2 / 3
"""Of a transformer. Later tokens no longer describe their own patch."""
_MOST_CONVOLUTIONS = 6
_FEWEST_PLACES = 3
_BLUR = 1 / 28
_SMALLEST_PICTURE, _LARGEST_PICTURE = 224, 1024
_COLD, _WARM, _HOT = (70, 0, 140), (240, 40, 0), (255, 240, 60)
_OPACITY = 0.7


@torch.enable_grad()
def heatmap(model: Model, image: Image.Image, code: int) -> np.ndarray:
    """From 0 to 1 over the square that the model sees: what speaks for the class `code`."""
    from scipy.ndimage import gaussian_filter  # slow to import, and prediction does without

    side = model.image_size
    pixels = (torch.from_numpy(resize(image, side))[None].to(model.device) / 255).requires_grad_()
    # Twins, so that the hooks never see another thread's images.
    frozen, network = twin(_in_float32(model.frozen)), twin(model.network)
    members = [_recorded(stages) for stages in _stages(model, frozen, network.encoder)]
    with _Linearized():
        inputs = frozen(to_grey(pixels) if model.task.settings.channels == 1 else pixels)
        logits = network(inputs)[0] / model.calibration.temperature
    log_odds = logits[code] - torch.cat([logits[:code], logits[code + 1 :]]).logsumexp(0)
    members = [outputs or [pixels] for outputs in members]
    every = [output for outputs in members for output in outputs]
    gradients = iter(torch.autograd.grad(log_odds, every, materialize_grads=True))
    heat = sum(_heat([(out, next(gradients)) for out in outputs], side) for outputs in members)
    blurred = gaussian_filter(np.asarray(heat), side * _BLUR, mode="constant")
    return blurred / max(blurred.max(), np.finfo(np.float32).tiny)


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
    for output, gradient in stages:
        values, slopes = _planes(output), _planes(gradient)
        offsets = values - values.mean((1, 2), keepdim=True)
        cost, bound = (offsets * slopes).sum(0), offsets.norm(dim=0) * slopes.norm(dim=0)
        both = F.interpolate(torch.stack([cost, bound])[None], side, mode="bilinear")[0]
        both /= both.abs().amax((1, 2), keepdim=True).clamp_min(1e-30)
        evidence += both[0].clamp_min(0)
        reach += both[1]
        held += cost.clamp_min(0).sum().item() / len(stages)
    heat = evidence * reach
    return (heat / heat.sum().clamp_min(1e-30) * held).numpy()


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


class _Linearized(TorchFunctionMode):
    """The same values, with no gradient through attention weights, norms' scales or GELU's gate.

    A transformer's own gradient is mostly noise (Ali et al., XAI for Transformers, ICML 2022).
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is F.scaled_dot_product_attention and len(args) > 1:
            return function(args[0].detach(), args[1].detach(), *args[2:], **kwargs)
        if function is F.layer_norm and len(args[1]) == 1:
            return _layer_norm(args[0], **kwargs)
        if function is F.gelu:
            fixed = args[0].detach()
            return args[0] * (function(fixed, **kwargs) / fixed).nan_to_num(0.5)
        return function(*args, **kwargs)


def _layer_norm(values: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    centred = values - values.mean(-1, keepdim=True)
    normed = centred * (centred.detach().square().mean(-1, keepdim=True) + eps).rsqrt()
    scaled = normed if weight is None else normed * weight
    return scaled if bias is None else scaled + bias
