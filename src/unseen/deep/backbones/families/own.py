"""A network that the user's program or plug-in has registered."""

from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.stages import WHOLE, chain
from unseen.deep.backbones.weights import load_fully, read_weights
from unseen.deep.code_hash import code_hash
from unseen.support import plugins
from unseen.support.errors import UserError
from unseen.support.progress import log


def recognize(repository: Repository, image_size: int) -> Found | None:
    own = plugins.backbones.get(repository.given)
    if own is None:
        return None
    with torch.random.fork_rng([]):
        # The hash keeps cached features apart from those of the code before an edit.
        code = code_hash(_made(repository.given), weights=False)
    described = {"name": repository.given, "code": code, "pretrained": own.pretrained}
    return described, lambda: None


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    name, side = architecture["name"], architecture["image_size"]
    module = _made(name)
    if code_hash(module, weights=False) != architecture["code"]:
        log.warning(
            "The code of %s, or Python's version, is not what the model trained with.", name
        )
    blank = torch.zeros(2, 3, side, side)
    with torch.no_grad():
        output = module(blank)
        if not isinstance(output, Tensor) or output.ndim not in (2, 4) or len(output) != len(blank):
            given = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise UserError(
                f"The backbone {name} must give N×D features or N×C×H×W maps, and for two images "
                f"it gave {given}."
            )
        stages, rest = _cut(module, blank)
    if weights is not None:
        load_fully(module, read_weights(weights), weights)
    pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()] if output.ndim == 4 else []
    if stages:
        return chain(stages, nn.Sequential(*rest, *pool), output.shape[1])
    whole = {WHOLE: nn.Sequential(module, *pool)}
    return Encoder(whole, nn.Identity(), output.shape[1], layout="vectors")


def _made(name: str) -> nn.Module:
    if name not in plugins.backbones:
        raise plugins.missing("backbone", name, f'unseen.register_backbone("{name}")(make_it)')
    module = plugins.backbones[name].make()
    if not isinstance(module, nn.Module):
        raise UserError(f"The backbone {name} must be an nn.Module, not a {type(module).__name__}.")
    return module.cpu().eval()


def _cut(module: nn.Module, value: Tensor) -> tuple[list[nn.Module], list[nn.Module]]:
    """Of a plain sequence of layers, a stage for each resolution, and the layers after the maps."""
    if type(module).forward is not nn.Sequential.forward:
        return [], []
    assert isinstance(module, nn.Sequential)
    sides = []
    for layer in module:
        value = layer(value)
        if not isinstance(value, Tensor) or value.ndim != 4 or value.shape[-1] == 1:
            break
        sides.append(value.shape[-1])
    by_side = groupby(zip(sides, module, strict=False), key=lambda pair: pair[0])
    stages: list[nn.Module] = [nn.Sequential(*(layer for _, layer in run)) for _, run in by_side]
    return stages, list(module)[len(sides) :]
