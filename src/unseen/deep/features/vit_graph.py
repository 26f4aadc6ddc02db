"""A frozen ViT as an ONNX graph: in float32, or with 8-bit matrix products and merged tokens.

The graph goes image by image, and needs no calibration data, so no image can affect another's
features.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unseen.deep.backbones.families import image_text
from unseen.deep.backbones.load import Backbone
from unseen.deep.backbones.pooling import NORM_EPS
from unseen.deep.backbones.transformer import Probe
from unseen.deep.features.onnx_graph import IMAGE, array
from unseen.deep.features.token_graph import TokenGraph

_FEWEST_PATCHES_TO_MERGE = 196
_UNMERGED_BLOCKS = 0.25  # merging in the first quarter of the blocks changes features most
_MERGE_RATE = 0.75  # the share of the patches that would go if every block merged
_MERGED_EARLY = 0.375  # the share that goes in the second quarter, where only that merges


def _merges(patches: int, depth: int, reads_text: bool) -> dict[int, int]:
    """How many tokens each block merges away, by its index.

    In its second half, an image-text model gathers what it has seen in a few of the patches'
    tokens. Merging there does several times the harm for the time that it saves.
    """
    first = math.ceil(_UNMERGED_BLOCKS * depth)
    blocks = range(first, depth // 2 if reads_text else depth)
    if patches < _FEWEST_PATCHES_TO_MERGE or not blocks:
        return {}
    each = patches * _MERGED_EARLY / len(blocks) if reads_text else patches * _MERGE_RATE / depth
    return dict.fromkeys(blocks, round(each))


class VitGraph(TokenGraph):
    def __init__(self, backbone: Backbone, in_8_bits: bool) -> None:
        encoder: Any = backbone.encoder
        reads_text = backbone.architecture["family"] == image_text.FAMILY
        embed, *blocks = encoder.stages.values()
        patches = (backbone.architecture["image_size"] // embed.patches.stride[0]) ** 2
        super().__init__(embed.patches.out_channels, embed.prefix, patches, in_8_bits)
        merges = _merges(patches, len(blocks), reads_text) if in_8_bits else {}
        self._product = self.product if in_8_bits else self.exact_product
        summaries = getattr(encoder, "summaries", [])
        parts: dict[tuple[str, int], str] = {}
        tokens = self._embed(encoder.normalize, embed)
        for index, block in enumerate(blocks):
            # Rounding what the first block writes costs more than all other rounding together.
            project = self._product if index else self.exact_product
            contract = self._product_by_token if index and in_8_bits else self.exact_product
            expand = self.exact_product if reads_text and not index else self._product
            attended = self._attend(tokens, block)
            update = project(attended, *self._outward(block.project, block.scale1))
            tokens = self.op("Add", tokens, update)
            if index in merges:
                tokens = self.merge(tokens, merges[index])
            hidden = expand(*self._inward(tokens, block.norm2, block.expand))
            hidden = self.activate(hidden, block.activation)
            update = contract(hidden, *self._outward(block.contract, block.scale2))
            tokens = self.op("Add", tokens, update)
            if here := [part for part in summaries if part[1] == index + 1]:
                normed = self.normed(tokens, NORM_EPS)
                parts |= {part: self.summary(part[0], normed) for part in here}
        norm = encoder.pool.norm
        normed = self.normed(tokens, norm.eps)
        rows = [parts.get(part) or self.summary(part[0], normed, norm) for part in summaries]
        joined = self.op("Concat", self._own(normed, encoder.pool), *rows, axis=1)
        self.features = self.op("Reshape", joined, [-1])

    def evidence(self) -> str:
        grid = math.isqrt(self.patches)
        return self.op("Mul", self.op("ReduceMax", "slope"), np.ones((grid, grid), np.float32))

    def _embed(self, normalize: Any, embed: Any) -> str:
        # Rounded, so that no way of dividing the pixels by 255 gives other features than another.
        pixels = self.op("Round", self.op("Mul", IMAGE, 255.0))
        images = self.op("Sub", self.op("Unsqueeze", pixels, [0]), array(normalize.mean) * 255)
        images = self.op("Div", images, array(normalize.std) * 255)
        kernel, offsets = array(embed.patches.weight), array(embed.positions[0])
        offsets[embed.prefix :] += array(embed.patches.bias)
        if embed.prefix:
            offsets[:1] += array(embed.class_token[0])
        if not embed.norm:
            kernel, offsets = self.as_tokens(kernel.T).T, self.as_tokens(offsets)
        maps = self.op("Conv", images, kernel, strides=embed.patches.stride)
        tokens = self.op("Transpose", self.op("Reshape", maps, [self.width, -1]))
        tokens = self.op("Add", self.op("Pad", tokens, [embed.prefix, 0, 0, 0]), offsets)
        if not embed.norm:
            return tokens
        tokens = self._layer_norm(tokens, embed.norm)
        return self.op("MatMul", tokens, self.as_tokens(np.eye(self.width)))

    def _attend(self, tokens: str, block: Any) -> str:
        layers = (block.query, block.key, block.value)
        joint = self._product(*self._inward(tokens, block.norm1, *layers))
        by_head = self.op("Reshape", joint, [self.count, 3 * block.heads, -1])
        by_head = self.op("Transpose", by_head, perm=[1, 0, 2])
        query, key, value = self.ops("Split", 3, by_head, num_outputs=3)
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 2, 1]))
        scores = self.op("Mul", scores, (block.heads / self.width) ** 0.5)
        attended = self.op("MatMul", self.attention(scores), value)
        return self.op("Reshape", self.op("Transpose", attended, perm=[1, 0, 2]), [self.count, -1])

    def _own(self, normed: str, pool: Any) -> str:
        if isinstance(pool.gather, Probe):
            return self._probe(normed, pool.norm, pool.gather)
        first = self.restored(self.op("Gather", normed, [0]), pool.norm)
        return self.op("MatMul", first, array(pool.gather.weight).T) if pool.gather else first

    def _probe(self, normed: str, norm: nn.LayerNorm, probe: Probe) -> str:
        """The query is constant, so keys need not be made, nor values before they are averaged."""
        heads = (probe.heads, -1, self.width)
        query = array(probe.query.weight) @ array(probe.token[0, 0]) + array(probe.query.bias)
        sought = (query.reshape(probe.heads, -1, 1) * array(probe.key.weight).reshape(heads)).sum(1)
        sought = self.rotated(sought * array(norm.weight)) * (probe.heads / self.width) ** 0.5
        weights = self.attention(self.op("Gemm", sought, normed, transB=1))
        means = self.op("Unsqueeze", self.restored(self.op("MatMul", weights, normed), norm), [1])
        values = self.op("MatMul", means, array(probe.value.weight).reshape(heads).swapaxes(1, 2))
        values = self.op("Add", self.op("Reshape", values, [1, -1]), array(probe.value.bias))
        pooled = self._linear(values, probe.project)
        hidden = self._linear(self._layer_norm(pooled, probe.norm), probe.expand)
        update = self._linear(self.activate(hidden, probe.activation), probe.contract)
        return self.op("Add", pooled, update)

    def _linear(self, rows: str, layer: nn.Linear) -> str:
        return self.exact_product(rows, array(layer.weight), array(layer.bias))

    def _layer_norm(self, rows: str, norm: nn.LayerNorm) -> str:
        affine = array(norm.weight), array(norm.bias)
        return self.op("LayerNormalization", rows, *affine, epsilon=norm.eps)

    def _inward(
        self, tokens: str, norm: nn.LayerNorm, *layers: nn.Linear
    ) -> tuple[str, np.ndarray, np.ndarray]:
        """The normed tokens, and the weight and bias with which these layers read them."""
        weight = array(torch.cat([layer.weight for layer in layers]))
        bias = array(torch.cat([layer.bias for layer in layers])) + weight @ array(norm.bias)
        weight = self.rotated(weight * array(norm.weight))
        return self.normed(tokens, norm.eps), weight, bias

    def _outward(self, layer: nn.Linear, scale: Tensor | float) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias with which a layer's scaled output joins the rotated tokens."""
        factors = array(torch.as_tensor(scale))
        weight, bias = (self.as_tokens(array(v).T * factors) for v in (layer.weight, layer.bias))
        return weight.T, bias

    def _product_by_token(self, inputs: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """For the GELU's outputs, whose peaks differ greatly from token to token."""
        peaks = self.op("Max", self.op("ReduceMax", inputs, [1]), 0.5)
        product = self.product(self.op("Mul", inputs, self.op("Reciprocal", peaks)), weight, None)
        return self.op("Add", self.op("Mul", product, peaks), bias)
