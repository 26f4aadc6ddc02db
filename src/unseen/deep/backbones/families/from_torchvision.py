"""torchvision's ResNets with their first ImageNet weights, which the papers fine-tune."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import IMAGENET
from unseen.deep.backbones.stages import chain, resnet_stages
from unseen.deep.backbones.weights import load_fully, read_weights
from unseen.support.errors import UserError, unknown_name

MODELS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")


def recognize(repository: Repository, image_size: int) -> Found | None:
    if repository.is_folder or repository.owner != "torchvision":
        return None
    if repository.model not in MODELS or repository.revision:
        raise unknown_name("backbone", repository.given, [f"torchvision/{name}" for name in MODELS])
    return {"model": repository.model, **IMAGENET}, lambda: _published_weights(repository.model)


def _published_weights(model: str) -> Path:
    """The file in PyTorch's own cache, which is downloaded and verified if it is not there."""
    from torchvision import models

    url = models.get_model_weights(model)["IMAGENET1K_V1"].url
    path = Path(torch.hub.get_dir()) / "checkpoints" / url.rpartition("/")[2]
    if path.is_file():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"Cannot download torchvision's ImageNet V1 weights for {model} ({error}), and other "
            f"weights would not reproduce the papers. Fetch {url} elsewhere, then put it at "
            f"{path} or pass --set weights=FILE. To use other weights knowingly, pass "
            f"--backbone timm/{model}.a1_in1k."
        ) from error
    return path


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    from torchvision import models

    model = models.get_model(architecture["model"])
    width, model.fc = model.fc.in_features, nn.Identity()
    if weights is not None:
        load_fully(model, read_weights(weights), weights)
    return chain(resnet_stages(model, "relu"), nn.Sequential(model.avgpool, nn.Flatten()), width)
