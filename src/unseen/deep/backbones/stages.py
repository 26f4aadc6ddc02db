"""Cutting another library's network into stages, and proving that the cut changes nothing."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder

WHOLE = "backbone"


def chain(stages: Sequence[nn.Module], pool: nn.Module, width: int) -> Encoder:
    """A convolutional encoder whose stages are named as a ResNet's are."""
    names = ["stem", *(f"layer{i}" for i in range(1, len(stages)))]
    return Encoder(dict(zip(names, stages, strict=True)), pool, width, layout="maps")


def resnet_stages(model: nn.Module, activation: str) -> list[nn.Module]:
    conv, norm, act, pool = map(model.get_submodule, ("conv1", "bn1", activation, "maxpool"))
    # Max-pooling commutes with a ReLU, and leaves it a quarter of the values.
    commute = isinstance(act, nn.ReLU) and isinstance(pool, nn.MaxPool2d)
    stem = nn.Sequential(conv, norm, *((pool, act) if commute else (act, pool)))
    return [stem, *(model.get_submodule(f"layer{i}") for i in range(1, 5))]


def staged_or_whole(
    model: nn.Module, cut: Callable[[int], Encoder], image_size: int, staged: bool | None
) -> Encoder:
    """`cut(width)` if that computes what `model` does, or else `model` as a single stage.

    A stored model says which it was in `staged`.
    """
    shape = (1, 3, image_size, image_size)
    probe = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = model.eval()(probe)
        width = expected.shape[1]
        if staged or (staged is None and _is_faithful(lambda: cut(width), probe, expected)):
            return cut(width)
    return Encoder({WHOLE: model}, nn.Identity(), width, layout="vectors")


def _is_faithful(cut: Callable[[], Encoder], probe: Tensor, expected: Tensor) -> bool:
    try:
        encoder = cut().eval()
        traced = encoder.trace(probe)
        features = traced.features[:, : expected.shape[1]]
        same = features.shape == expected.shape and torch.allclose(features, expected, atol=1e-4)
        # Methods read maps as N×C×H×W, and some families keep their channels last.
        return same and (
            encoder.layout != "maps"
            or all(m.ndim == 4 and m.shape[2] == m.shape[3] for m in traced.maps.values())
        )
    except Exception:  # a network that is not a chain can fail in any way when run as one
        return False
