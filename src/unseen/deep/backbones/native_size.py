"""The image size that an image-text model was trained at. It is read without PyTorch."""

from contextlib import suppress
from typing import Any

from unseen.deep.backbones.hub import Repository
from unseen.learners.backbone_names import split_names
from unseen.support import plugins
from unseen.support.errors import UserError


def native_size(config: dict[str, Any]) -> int | None:
    """None for other models, and for the "siglip2" type, which learned at many sizes."""
    if str(config.get("model_type")).removesuffix("_vision_model") not in ("siglip", "clip"):
        return None
    return (config.get("vision_config") or config).get("image_size", 224)


def shared_native_size(backbone: str) -> int | None:
    """That of the image-text models in `A` or `A+B`, if they have one in common."""
    names, sizes = split_names(backbone), set()
    for repository in (Repository(name) for name in names if name not in plugins.backbones):
        is_on_hub = repository.owner not in ("", "timm", "torchvision")
        if repository.is_folder or (is_on_hub and not repository.path.exists()):
            with suppress(UserError):  # loading the backbone explains what is wrong
                sizes.add(native_size(repository.config))
    sizes.discard(None)
    return sizes.pop() if len(sizes) == 1 else None
