"""Hugging Face's ViT and DINOv2 checkpoints, run without the transformers library.

The default preset rests on these. Importing transformers takes seconds, and the names of its
weights change between releases, which would strand stored models.
"""

import math
import re
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.backbones.encoder import Encoder
from unseen.backbones.families import Found
from unseen.backbones.hub import Repository
from unseen.backbones.layers import TokenPool
from unseen.backbones.weights import State, load_fully, read_weights, without_prefix

_RENAMES = {
    r"^embeddings\.cls_token": "stages.embed.class_token",
    r"^embeddings\.position_embeddings": "stages.embed.positions",
    r"^embeddings\.patch_embeddings\.projection": "stages.embed.patches",
    r"^layernorm\.": "pool.norm.",
    r"\.layernorm_before": ".norm1",
    r"\.layernorm_after": ".norm2",
    r"\.attention\.(attention\.query|q_proj)": ".query",
    r"\.attention\.(attention\.key|k_proj)": ".key",
    r"\.attention\.(attention\.value|v_proj)": ".value",
    r"\.attention\.(output\.dense|o_proj)": ".project",
    r"\.(intermediate\.dense|mlp\.fc1)": ".expand",
    r"\.(output\.dense|mlp\.fc2)": ".contract",
    r"\.layer_scale(\d)\.lambda1": r".scale\1",
}


class Embed(nn.Module):
    def __init__(self, width: int, patch: int, grid: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, 1 + grid * grid, width).uniform_(-0.03, 0.03))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images)
        first = self.class_token.expand(patches.shape[0], -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        return tokens + _resample(self.positions, patches.shape[2], patches.shape[3])


class Block(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, eps: float, scaled: bool) -> None:
        super().__init__()
        self.heads = heads
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.scale1 = nn.Parameter(torch.ones(width)) if scaled else 1.0
        self.scale2 = nn.Parameter(torch.ones(width)) if scaled else 1.0

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            linear(normed).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        attended = F.scaled_dot_product_attention(query, key, value)
        joined = torch.cat(attended.unbind(1), dim=2)
        tokens = tokens + self.scale1 * self.project(joined)
        return tokens + self.scale2 * self.contract(F.gelu(self.expand(self.norm2(tokens))))


def recognize(repository: Repository, image_size: int) -> Found | None:
    sizes = describe(repository.config)
    return (sizes | repository.scaling(), repository.weights) if sizes else None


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
    state = _renamed(read_weights(weights))
    if (positions := state.get("stages.embed.positions")) is not None:
        grid = architecture["image_size"] // architecture["patch"]
        state["stages.embed.positions"] = _resample(positions.float(), grid, grid)
    load_fully(encoder, state, weights)
    return encoder


def _assemble(architecture: dict[str, Any]) -> Encoder:
    width, patch = architecture["width"], architecture["patch"]
    if architecture["image_size"] < patch:
        raise ValueError(f"its patches are {patch} px wide")
    stages: dict[str, nn.Module] = {
        "embed": Embed(width, patch, architecture["image_size"] // patch)
    }
    sizes = [architecture[name] for name in ("width", "hidden", "heads", "eps", "scaled")]
    stages |= {f"block{i + 1}": Block(*sizes) for i in range(architecture["depth"])}
    pool = TokenPool(nn.LayerNorm(width, architecture["eps"]), 1, architecture["pooling"])
    return Encoder(stages, pool, pool.vectors * width, layout="tokens")


def _renamed(state: State) -> State:
    renamed = {}
    for name, value in without_prefix(state, ["embeddings.cls_token"]).items():
        name = re.sub(
            r"^(?:encoder\.)?layers?\.(\d+)", lambda hit: f"stages.block{int(hit[1]) + 1}", name
        )
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    return renamed


def _resample(positions: Tensor, rows: int, columns: int) -> Tensor:
    """Position embeddings for another grid of patches."""
    grid = math.isqrt(positions.shape[1] - 1)
    if rows == columns == grid:
        return positions
    plane = positions[:, 1:].transpose(1, 2).unflatten(2, (grid, grid))
    plane = F.interpolate(plane, (rows, columns), mode="bicubic")
    return torch.cat([positions[:, :1], plane.flatten(2).transpose(1, 2)], dim=1)
