"""Hugging Face's ViT and DINOv2 checkpoints, run without the transformers library.

Importing transformers takes seconds, and the names of its weights change between releases, which
would strand stored models.
"""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import IMAGENET, TokenPool
from unseen.deep.backbones.scaling import scaling_of
from unseen.deep.backbones.transformer import Block, Embed, renamed, resample
from unseen.deep.backbones.weights import load_fully, read_weights, without_prefix

_NAMES = {
    r"^embeddings\.cls_token": "stages.embed.class_token",
    r"^embeddings\.position_embeddings": "stages.embed.positions",
    r"^embeddings\.patch_embeddings\.projection": "stages.embed.patches",
    r"^layernorm\.": "pool.norm.",
}


def recognize(repository: Repository, image_size: int) -> Found | None:
    if not (sizes := describe(repository.config)):
        return None
    only = IMAGENET if repository.config["model_type"] == "dinov2" else None
    return sizes | scaling_of(repository, only), repository.weights


def describe(config: dict[str, Any]) -> dict[str, Any] | None:
    """The sizes in a transformers configuration, or None if it is not one of these models."""
    dino = config.get("model_type") == "dinov2"
    usual = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False, "num_channels": 3}
    if not (dino or config.get("model_type") == "vit"):
        return None
    if any(config.get(name, value) != value for name, value in usual.items()):
        return None
    width = config.get("hidden_size", 768)
    hidden = width * config.get("mlp_ratio", 4) if dino else config.get("intermediate_size", 3072)
    return {
        "width": width,
        "hidden": int(hidden),
        "depth": config.get("num_hidden_layers", 12),
        "heads": config.get("num_attention_heads", 12),
        "patch": config.get("patch_size", 14 if dino else 16),
        "eps": config.get("layer_norm_eps", 1e-6 if dino else 1e-12),
        "scaled": dino,
    }


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    if weights is None:
        return _assemble(architecture)
    with torch.device("meta"):  # drawing weights only to replace them takes longer than reading
        encoder = _assemble(architecture)
    state = renamed(without_prefix(read_weights(weights), ["embeddings.cls_token"]), _NAMES)
    if (positions := state.get("stages.embed.positions")) is not None:
        grid = architecture["image_size"] // architecture["patch"]
        state["stages.embed.positions"] = resample(positions.float(), 1, grid, grid)
    load_fully(encoder, state, weights)
    return encoder


def _assemble(architecture: dict[str, Any]) -> Encoder:
    width = architecture["width"]
    embed = Embed(width, architecture["patch"], architecture["image_size"])
    stages: dict[str, nn.Module] = {"embed": embed}
    sizes = [architecture[name] for name in ("width", "hidden", "heads", "eps")]
    for number in range(1, architecture["depth"] + 1):
        stages[f"block{number}"] = Block(*sizes, scaled=architecture["scaled"])
    pool = TokenPool(nn.LayerNorm(width, architecture["eps"]), 1)
    return Encoder(stages, pool, width, layout="tokens")
