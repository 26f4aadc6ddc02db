"""The layers of the transformers that unseen runs itself. Stored models hold their names."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.backbones.weights import State

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_pytorch_tanh": partial(F.gelu, approximate="tanh"),
    "quick_gelu": lambda values: values * torch.sigmoid(1.702 * values),
}
_BLOCK_NAMES = {
    r"^(?:encoder\.)?layers?\.(\d+)": lambda hit: f"stages.block{int(hit[1]) + 1}",
    r"\.(layernorm_before|layer_norm1)": ".norm1",
    r"\.(layernorm_after|layer_norm2)": ".norm2",
    r"\.(attention|self_attn)\.(attention\.query|q_proj)": ".query",
    r"\.(attention|self_attn)\.(attention\.key|k_proj)": ".key",
    r"\.(attention|self_attn)\.(attention\.value|v_proj)": ".value",
    r"\.(attention|self_attn)\.(output\.dense|o_proj|out_proj)": ".project",
    r"\.(intermediate\.dense|mlp\.fc1)": ".expand",
    r"\.(output\.dense|mlp\.fc2)": ".contract",
    r"\.layer_scale(\d)\.lambda1": r".scale\1",
}


class Embed(nn.Module):
    """Patches as tokens, after `prefix` class tokens (one or none)."""

    def __init__(
        self, width: int, patch: int, side: int, prefix: int = 1, norm: nn.Module | None = None
    ) -> None:
        super().__init__()
        if side < patch:
            raise ValueError(f"its patches are {patch} px wide")
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width)) if prefix else None
        count = prefix + (side // patch) ** 2
        self.positions = nn.Parameter(torch.empty(1, count, width).uniform_(-0.03, 0.03))
        self.prefix, self.norm = prefix, norm

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patches(images)
        tokens = patches.flatten(2).transpose(1, 2)
        if self.class_token is not None:
            tokens = torch.cat([self.class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)
        tokens = tokens + resample(self.positions, self.prefix, *patches.shape[2:])
        return self.norm(tokens) if self.norm else tokens


class Block(nn.Module):
    def __init__(
        self,
        width: int,
        hidden: int,
        heads: int,
        eps: float,
        *,
        activation: str = "gelu",
        scaled: bool = False,
        causal: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.activation, self.causal = heads, activation, causal
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.scale1 = nn.Parameter(torch.ones(width)) if scaled else 1.0
        self.scale2 = nn.Parameter(torch.ones(width)) if scaled else 1.0

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        inputs = (linear(normed) for linear in (self.query, self.key, self.value))
        attended = _attend(*inputs, heads=self.heads, causal=self.causal)
        tokens = tokens + self.scale1 * self.project(attended)
        hidden = ACTIVATIONS[self.activation](self.expand(self.norm2(tokens)))
        return tokens + self.scale2 * self.contract(hidden)


class Probe(nn.Module):
    """SigLIP's pooling: a learned token attends to all the others, and passes through an MLP."""

    def __init__(self, width: int, hidden: int, heads: int, eps: float, *, activation: str) -> None:
        super().__init__()
        self.heads, self.activation = heads, activation
        self.token = nn.Parameter(torch.empty(1, 1, width).uniform_(-1, 1))
        self.query, self.key, self.value, self.project = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width, eps)
        self.expand, self.contract = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.query(self.token).expand(tokens.shape[0], -1, -1)
        attended = _attend(query, self.key(tokens), self.value(tokens), heads=self.heads)
        pooled = self.project(attended[:, 0])
        return pooled + self.contract(ACTIVATIONS[self.activation](self.expand(self.norm(pooled))))


class ProjectFirst(nn.Linear):
    """CLIP's pooling: the class token, projected to where the text embeddings lie."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens[:, 0])


def _attend(*inputs: Tensor, heads: int, causal: bool = False) -> Tensor:
    query, key, value = (values.unflatten(2, (heads, -1)).transpose(1, 2) for values in inputs)
    attended = F.scaled_dot_product_attention(query, key, value, is_causal=causal)
    return torch.cat(attended.unbind(1), dim=2)


def resample(
    positions: Tensor, prefix: int, rows: int, columns: int, mode: str = "bicubic"
) -> Tensor:
    """Position embeddings for another grid of patches."""
    grid = math.isqrt(positions.shape[1] - prefix)
    if rows == columns == grid:
        return positions
    plane = positions[:, prefix:].transpose(1, 2).unflatten(2, (grid, grid))
    plane = F.interpolate(plane, (rows, columns), mode=mode, antialias=mode == "bilinear")
    return torch.cat([positions[:, :prefix], plane.flatten(2).transpose(1, 2)], dim=1)


def renamed(state: State, others: Mapping[str, str]) -> State:
    """transformers' weights under `Block`'s names, and the rest as the patterns `others` say."""
    found = {}
    for name, value in state.items():
        for pattern, replacement in {**others, **_BLOCK_NAMES}.items():
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        found[name] = value
    return found
