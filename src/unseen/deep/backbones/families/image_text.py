"""The image halves of SigLIP, SigLIP 2 and CLIP, whose features lie beside their texts'."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import SYMMETRIC, TokenPool
from unseen.deep.backbones.native_size import native_size
from unseen.deep.backbones.scaling import scaling_of
from unseen.deep.backbones.transformer import (
    ACTIVATIONS,
    Block,
    Embed,
    Probe,
    ProjectFirst,
    renamed,
    resample,
)
from unseen.deep.backbones.weights import State, load_fully, read_weights, without_prefix
from unseen.support.progress import log

FAMILY = "image-text"
_CLIP_SCALING = {
    "mean": [0.48145466, 0.4578275, 0.40821073],
    "std": [0.26862954, 0.26130258, 0.27577711],
}
_NAMES = {
    r"^embeddings\.class_embedding": "stages.embed.class_token",
    r"^embeddings\.position_embedding\.weight": "stages.embed.positions",
    r"^embeddings\.patch_embedding": "stages.embed.patches",
    r"^pre_layrnorm": "stages.embed.norm",
    r"^post_layernorm": "pool.norm",
    r"^head\.probe": "pool.gather.token",
    r"^head\.layernorm": "pool.gather.norm",
    r"^head\.": "pool.gather.",
}


def recognize(repository: Repository, image_size: int) -> Found | None:
    config = repository.config
    kind = str(config.get("model_type")).removesuffix("_vision_model")
    if kind not in ("siglip", "siglip2", "clip"):
        return None
    vision = config.get("vision_config") or config
    sizes = tower_sizes(vision, kind)
    if sizes["activation"] not in ACTIVATIONS or vision.get("vision_use_head") is False:
        return None
    patch = vision.get("patch_size", 32 if kind == "clip" else 16)
    if (native := native_size(config)) not in (None, image_size):
        log.warning(
            "%s was trained at %s px, and may do far worse at %s. Consider --image-size %s.",
            *(repository.name, native, image_size, native),
        )
    sizes |= {"kind": kind, "patch": patch}
    if kind != "clip":
        return sizes | scaling_of(repository, SYMMETRIC), repository.weights
    saved_as = config.get("architectures") or ["CLIPModel"]
    projects = not {"CLIPVisionModel", "CLIPForImageClassification"} & set(saved_as)
    sizes["projection"] = config.get("projection_dim", 512) if projects else 0
    return sizes | scaling_of(repository, _CLIP_SCALING), repository.weights


def tower_sizes(config: dict[str, Any], kind: str, text: bool = False) -> dict[str, Any]:
    """`Block`'s arguments and the depth. A file leaves out what equals transformers' default."""
    clip = kind == "clip"
    width, hidden, heads = (512, 2048, 8) if clip and text else (768, 3072, 12)
    return {
        "width": config.get("hidden_size", width),
        "hidden": config.get("intermediate_size", hidden),
        "heads": config.get("num_attention_heads", heads),
        "eps": config.get("layer_norm_eps", 1e-5 if clip else 1e-6),
        "activation": config.get("hidden_act", "quick_gelu" if clip else "gelu_pytorch_tanh"),
        "depth": config.get("num_hidden_layers", 12),
    }


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    if weights is None:
        return _assemble(architecture)
    with torch.device("meta"):  # drawing weights only to replace them takes longer than reading
        encoder = _assemble(architecture)
    load_fully(encoder, _image_half(read_weights(weights), architecture), weights)
    return encoder


def _assemble(architecture: dict[str, Any]) -> Encoder:
    sizes = {name: architecture[name] for name in ("width", "hidden", "heads", "eps", "activation")}
    width, projection = sizes["width"], architecture.get("projection")
    grid = (width, architecture["patch"], architecture["image_size"])
    gather: nn.Module | None
    if architecture["kind"] == "clip":
        embed = Embed(*grid, prefix=1, norm=nn.LayerNorm(width, sizes["eps"]))
        gather = ProjectFirst(width, projection, bias=False) if projection else None
    else:
        embed, gather = Embed(*grid, prefix=0), Probe(**sizes)
    stages: dict[str, nn.Module] = {"embed": embed}
    stages |= {f"block{i + 1}": Block(**sizes) for i in range(architecture["depth"])}
    pool = TokenPool(nn.LayerNorm(width, sizes["eps"]), embed.prefix, gather)
    return Encoder(stages, pool, projection or width, layout="tokens")


def _image_half(whole: State, architecture: dict[str, Any]) -> State:
    """The weights under our names and in our shapes. What is absent, `load_fully` reports."""
    kind, patch = architecture["kind"], architecture["patch"]
    vision = without_prefix(whole, ["embeddings.patch_embedding.weight", "post_layernorm.weight"])
    state = renamed(vision, _NAMES)
    for name, value in list(state.items()):
        if name == "stages.embed.positions":
            grid = architecture["image_size"] // patch
            mode = "bilinear" if kind == "siglip2" else "bicubic"
            state[name] = resample(value[None].float(), int(kind == "clip"), grid, grid, mode)
        elif name == "stages.embed.class_token":
            state[name] = value.view(1, 1, -1)
        elif name == "stages.embed.patches.weight" and value.ndim == 2:
            side = math.isqrt(value.shape[1] // 3)  # a linear layer on flattened patches
            state[name] = value.unflatten(1, (side, side, 3)).permute(0, 3, 1, 2).contiguous()
        elif name.startswith("pool.gather.attention.in_proj_"):
            pieces = zip(("query", "key", "value"), state.pop(name).chunk(3), strict=True)
            state |= {f"pool.gather.{role}.{name.rpartition('_')[2]}": v for role, v in pieces}
    if kind == "clip":
        state["stages.embed.patches.bias"] = torch.zeros(architecture["width"])
        projections = (v for name, v in whole.items() if name.endswith("visual_projection.weight"))
        if architecture["projection"] and (weight := next(projections, None)) is not None:
            state["pool.gather.weight"] = weight
    return state
