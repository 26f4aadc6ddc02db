"""Backbones from timm."""

import copy
import sys
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import IMAGENET, TokenPool
from unseen.deep.backbones.scaling import without_scaling
from unseen.deep.backbones.stages import chain, resnet_stages, staged_or_whole
from unseen.deep.backbones.weights import load_fully, misfit, read_weights, without_prefix
from unseen.support.errors import UserError, unknown_name


def recognize(repository: Repository, image_size: int) -> Found | None:
    if repository.is_folder or repository.owner not in ("", "timm"):
        if "architecture" not in (config := repository.config):
            return None
        if not config.get("pretrained_cfg", config).keys() >= {"mean", "std"}:
            without_scaling(repository, "mean and std in its config.json")
        return _describe(config, image_size), repository.weights
    config = _published(repository.model)

    def weights() -> Path:
        if not (name := config["pretrained_cfg"].get("hf_hub_id")):
            raise UserError(
                f"timm has no weights for {repository.model}. Pass --set weights=FILE or random."
            )
        return Repository(f"{name}@{repository.revision or 'main'}").weights()

    return _describe(config, image_size), weights


def _published(name: str) -> dict[str, Any]:
    """The configuration of a name that timm knows."""
    import timm

    model = name.partition(".")[0]
    if not timm.is_model(model):
        raise unknown_name("backbone", name, ["small-cnn", *timm.list_models()])
    try:
        found = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        raise unknown_name("backbone", name, timm.list_pretrained(f"{model}.*")) from None
    return {"architecture": model, "pretrained_cfg": found.to_dict() if found else {}}


def _describe(config: dict[str, Any], image_size: int) -> dict[str, Any]:
    import timm

    if not timm.is_model(config["architecture"]):
        raise UserError(f"This timm has no {config['architecture']!r}. Upgrade timm.")
    details = {**IMAGENET, **config.get("pretrained_cfg", config)}
    arguments = dict(config.get("model_args", {}))
    if details.get("fixed_input_size"):
        arguments["img_size"] = image_size
    return {
        "model": config["architecture"].partition(".")[0],
        "arguments": arguments,
        "mean": list(details["mean"]),
        "std": list(details["std"]),
    }


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    import timm

    arguments = {**architecture["arguments"], "num_classes": 0}
    model = timm.create_model(architecture["model"], **arguments)
    if weights is not None:
        _load(model, weights)

    def cut(width: int) -> Encoder:
        if isinstance(model, timm.models.VisionTransformer):
            return _cut_transformer(model, width)
        if isinstance(model, timm.models.ResNet):
            return chain(resnet_stages(model, "act1"), model.global_pool, width)
        return _cut_at_feature_levels(model, width)

    return staged_or_whole(model, cut, architecture["image_size"], architecture.get("staged"))


def _load(model: Any, path: Path) -> None:
    state = without_prefix(read_weights(path), model.state_dict())
    # A family's filter renames its authors' weights, and resizes position embeddings.
    if adapt := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None):
        try:
            state = adapt(state, model)
        except (RuntimeError, LookupError, ValueError, AssertionError) as error:
            raise misfit(path, {"timm says": [str(error)]}) from error
    head = model.pretrained_cfg.get("classifier") or ()
    load_fully(model, state, path, spare=[head] if isinstance(head, str) else head)


class _Embed(nn.Module):
    """What comes before a transformer's blocks: a shallow copy of it without them."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = copy.copy(model)
        kept = ("patch_embed", "pos_drop", "patch_drop", "norm_pre")
        self.model._modules = {name: getattr(model, name) for name in kept}

    def forward(self, images: Tensor) -> Tensor:
        model = self.model
        return model.norm_pre(model.patch_drop(model._pos_embed(model.patch_embed(images))))


class _MeanPatch(nn.Module):
    def __init__(self, prefix: int) -> None:
        super().__init__()
        self.prefix = prefix

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, self.prefix :].mean(1)


def _cut_transformer(model: Any, width: int) -> Encoder:
    stages: dict[str, nn.Module] = {"embed": _Embed(model)}
    stages |= {f"block{i + 1}": block for i, block in enumerate(model.blocks)}
    pool: nn.Module
    if model.global_pool == "token":
        pool = TokenPool(model.norm, model.num_prefix_tokens)
    else:
        gather = model.attn_pool or _MeanPatch(model.num_prefix_tokens)
        pool = nn.Sequential(model.norm, gather, model.fc_norm)
        pool.prefix = model.num_prefix_tokens
    return Encoder(stages, pool, width, layout="tokens")


def _cut_at_feature_levels(model: Any, width: int) -> Encoder:
    """Run the children in order, and end a stage wherever timm marks a feature level."""
    levels = {level["module"] for level in model.feature_info}
    stages: list[nn.Module] = []
    pending: list[nn.Module] = []
    for name, child in model.named_children():
        if name in ("stages", "blocks") and pending and not stages:
            stages, pending = [nn.Sequential(*pending)], []
        opened = isinstance(child, nn.Sequential | nn.ModuleList) and name not in levels
        parts = {f"{name}.{n}": part for n, part in child.named_children()} if opened else {}
        for path, part in (parts or {name: child}).items():
            pending.append(part)
            if any(f"{level}.".startswith(f"{path}.") for level in levels):
                stages.append(nn.Sequential(*pending))
                pending = []
    return chain(stages, nn.Sequential(*pending), width)
