"""From a backbone's name to a description of its architecture, and to its weights file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from unseen.backbones.families import vit
from unseen.backbones.hub import Repository, Unreachable
from unseen.backbones.layers import IMAGENET
from unseen.support.errors import UserError
from unseen.support.progress import log

Found = tuple[dict[str, Any], Callable[[], Path]]
_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


def look_up(name: str, image_size: int) -> Found:
    """The architecture, and a function that fetches the weights published with it."""
    path = Path(name).expanduser()
    owner, _, model = name.rpartition("/")
    if (path / "config.json").is_file():
        return _in_repository(Repository(name), image_size)
    if path.is_file() or name.endswith(_WEIGHTS_SUFFIXES):
        raise UserError(
            f"A weights file does not say which network it is for. Name both, as in: "
            f"--backbone resnet50 --set weights={name}"
        )
    if not name.strip() or name.startswith((".", "~")) or path.is_absolute() or "/" in owner:
        raise UserError(f"{name!r} is not a model's folder, which would hold a config.json.")
    if owner == "torchvision":
        from unseen.backbones.families import from_torchvision

        described = {"family": "torchvision", **IMAGENET, **from_torchvision.describe(model)}
        return described, lambda: from_torchvision.published_weights(model)
    if owner in ("", "timm"):
        return _in_timm(model, image_size)
    return _in_repository(Repository(name), image_size)


def _in_timm(name: str, image_size: int) -> Found:
    from unseen.backbones.families import from_timm

    config, repository = from_timm.published(name)

    def weights() -> Path:
        if not repository:
            raise UserError(f"timm has no weights for {name}. Pass --set weights=FILE or random.")
        return Repository(repository).weights()

    return {"family": "timm", **from_timm.describe(config, image_size)}, weights


def _in_repository(repository: Repository, image_size: int) -> Found:
    config = repository.settings("config.json")
    if "architecture" in config:
        from unseen.backbones.families import from_timm

        return {"family": "timm", **from_timm.describe(config, image_size)}, repository.weights
    if "model_type" not in config:
        raise UserError(
            f"{repository.name} has no config.json of timm or transformers. "
            "Name the architecture in --backbone, and its file in --set weights=FILE."
        )
    scaling = _scaling(repository, config["model_type"])
    if sizes := vit.describe(config):
        return {"family": "vit", **sizes, **scaling}, repository.weights
    # Label names are not needed, and a private path is not ours to store.
    kept = {k: v for k, v in config.items() if k not in ("id2label", "label2id", "_name_or_path")}
    return {"family": "transformers", "config": kept, **scaling}, repository.weights


def _scaling(repository: Repository, model_type: str) -> dict[str, list[float]]:
    usual = {"mean": [0.5] * 3, "std": [0.5] * 3} if model_type == "vit" else IMAGENET
    try:
        processor = repository.settings("preprocessor_config.json")
    except Unreachable:  # loading a model with transformers leaves this file out of the cache
        log.warning("Cannot fetch %s's normalisation, so %s is assumed.", repository.name, usual)
        return usual
    if not processor.get("do_normalize", True):
        return {"mean": [0.0] * 3, "std": [1.0] * 3}
    given = {name: processor.get(f"image_{name}") or usual[name] for name in usual}
    return {name: v if isinstance(v, list) else [v] * 3 for name, v in given.items()}
