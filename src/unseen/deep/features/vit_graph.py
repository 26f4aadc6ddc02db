"""A frozen ViT as an ONNX graph: in float32, or with 8-bit matrix products.

The graph goes image by image, and needs no calibration data, so no image can affect another's
features.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unseen.deep.backbones.families import image_text
from unseen.deep.backbones.load import Backbone
from unseen.deep.backbones.pooling import NORM_EPS, Patches
from unseen.deep.backbones.transformer import Probe
from unseen.deep.features.onnx_graph import IMAGE, array
from unseen.deep.features.token_graph import TokenGraph


@dataclass(frozen=True)
class Attended:
    """One block's attention, for `evidence_graph.py`."""

    index: int
    heads: int
    weights: str
    values: str
    outward: np.ndarray
    is_exact: bool


@dataclass(frozen=True)
class Pooled:
    """How one part of the features is made from the tokens after `depth` blocks."""

    width: int
    depth: int
    tokens: str
    eps: float
    shares: Any
    norm: nn.LayerNorm | None = None
    projection: np.ndarray | None = None
    each_alone: str | None = None
    """Where the pooling is not linear: the part that each token would give by itself."""


class VitGraph(TokenGraph):
    def __init__(self, backbone: Backbone, in_8_bits: bool) -> None:
        encoder: Any = backbone.encoder
        embed, *blocks = encoder.stages.values()
        patches = (backbone.architecture["image_size"] // embed.patches.stride[0]) ** 2
        super().__init__(embed.patches.out_channels, embed.prefix, patches, in_8_bits)
        self.reads_text = backbone.architecture["family"] == image_text.FAMILY
        self.depth, self.attended = len(blocks), list[Attended]()
        summaries = getattr(encoder, "summaries", [])
        made: dict[tuple[str, int | None], tuple[str, Pooled]] = {}
        tokens = self._embed(encoder.normalize, embed)
        if isinstance(encoder, Patches):
            for index, block in enumerate(blocks[: encoder.block]):
                tokens = self._block(tokens, block, index)
            tokens = self.op("Slice", tokens, [self.prefix], [self.count])
            self.features = self.op("Reshape", self.restored(self.normed(tokens, NORM_EPS)), [-1])
            self.pooled = []
            return
        for index, block in enumerate(blocks):
            tokens = self._block(tokens, block, index)
            made |= self._summaries(summaries, tokens, index + 1)
        made |= self._summaries(summaries, tokens, None, encoder.pool.norm)
        parts = [self._own(tokens, encoder.pool), *(made[part] for part in summaries)]
        self.pooled = [pooled for _, pooled in parts]
        self.features = self.op("Reshape", self.op("Concat", *(r for r, _ in parts), axis=1), [-1])

    def after_attention(self, tokens: str, index: int) -> str:
        return tokens

    def _block(self, tokens: str, block: Any, index: int) -> str:
        # Rounding what the first block writes costs more than all other rounding together.
        writes_exactly = not (index and self.in_8_bits)
        inward = self.product if self.in_8_bits else self.exact_product
        project = self.exact_product if writes_exactly else self.product
        expand = project if self.reads_text else inward
        contract = self.exact_product if writes_exactly else self._product_by_token

        joint = inward(*self._inward(tokens, block.norm1, block.query, block.key, block.value))
        weights, values = self._attend(joint, block.heads)
        weight, bias = self._outward(block.project, block.scale1)
        self.attended.append(Attended(index, block.heads, weights, values, weight, writes_exactly))
        attended = self.op("Transpose", self.op("MatMul", weights, values), perm=[1, 0, 2])
        update = project(self.op("Reshape", attended, [self.count, -1]), weight, bias)
        tokens = self.after_attention(self.op("Add", tokens, update), index)
        hidden = expand(*self._inward(tokens, block.norm2, block.expand))
        hidden = self.activate(hidden, block.activation)
        update = contract(hidden, *self._outward(block.contract, block.scale2))
        return self.op("Add", tokens, update)

    def _summaries(
        self, wanted: list[Any], tokens: str, depth: int | None, norm: nn.LayerNorm | None = None
    ) -> dict[tuple[str, int | None], tuple[str, Pooled]]:
        """Those after `depth` blocks, or with None those of the final, normalised tokens."""
        eps = norm.eps if norm else NORM_EPS
        normed = self.normed(tokens, eps)
        return {
            (name, at): (
                self.summary(name, normed, norm),
                Pooled(self.width, depth or self.depth, tokens, eps, self.shares(name), norm),
            )
            for name, at in wanted
            if at == depth
        }

    def _embed(self, normalize: Any, embed: Any) -> str:
        # Rounded, so that no way of dividing the pixels by 255 gives other features than another.
        pixels = self.op("Round", self.op("Mul", IMAGE, 255.0))
        images = self.op("Sub", self.op("Unsqueeze", pixels, [0]), array(normalize.mean) * 255)
        images = self.op("Div", images, array(normalize.std) * 255)
        kernel, offsets = array(embed.patches.weight), array(embed.positions[0])
        offsets[embed.prefix :] += array(embed.patches.bias)
        if embed.prefix:
            offsets[:1] += array(embed.class_token[0])
        if normalize.bgr:
            kernel = kernel[:, ::-1]
        if not embed.norm:
            kernel, offsets = self.as_tokens(kernel.T).T, self.as_tokens(offsets)
        maps = self.op("Conv", images, kernel, strides=embed.patches.stride)
        tokens = self.op("Transpose", self.op("Reshape", maps, [self.width, -1]))
        tokens = self.op("Add", self.op("Pad", tokens, [embed.prefix, 0, 0, 0]), offsets)
        if not embed.norm:
            return tokens
        tokens = self._layer_norm(tokens, embed.norm)
        return self.op("MatMul", tokens, self.as_tokens(np.eye(self.width)))

    def _attend(self, joint: str, heads: int) -> tuple[str, str]:
        """Each head's attention weights and values."""
        by_head = self.op("Reshape", joint, [self.count, 3 * heads, -1])
        by_head = self.op("Transpose", by_head, perm=[1, 0, 2])
        query, key, value = self.ops("Split", 3, by_head, num_outputs=3)
        scores = self.op("MatMul", query, self.op("Transpose", key, perm=[0, 2, 1]))
        return self.attention(self.op("Mul", scores, (heads / self.width) ** 0.5)), value

    def _own(self, tokens: str, pool: Any) -> tuple[str, Pooled]:
        norm, normed = pool.norm, self.normed(tokens, pool.norm.eps)
        pooled = Pooled(self.width, self.depth, tokens, norm.eps, np.eye(1, self.count), norm)
        if isinstance(probe := pool.gather, Probe):
            means = self.restored(
                self.op("MatMul", self._probed(normed, norm, probe), normed), norm
            )
            alone = self._probe_output(self.restored(normed, norm), probe)
            row = self._probe_output(self.op("Unsqueeze", means, [1]), probe)
            return row, replace(pooled, each_alone=alone)
        first = self.restored(self.op("Gather", normed, [0]), norm)
        if not pool.gather:
            return first, pooled
        projection = array(pool.gather.weight).T
        pooled = replace(pooled, width=projection.shape[1], projection=projection)
        return self.op("MatMul", first, projection), pooled

    def _probed(self, normed: str, norm: nn.LayerNorm, probe: Probe) -> str:
        """Each head's attention weights. The query is constant, so keys need not be made."""
        heads = (probe.heads, -1, self.width)
        query = array(probe.query.weight) @ array(probe.token[0, 0]) + array(probe.query.bias)
        sought = (query.reshape(probe.heads, -1, 1) * array(probe.key.weight).reshape(heads)).sum(1)
        sought = self.rotated(sought * array(norm.weight)) * (probe.heads / self.width) ** 0.5
        return self.attention(self.op("Gemm", sought, normed, transB=1))

    def _probe_output(self, rows: str, probe: Probe) -> str:
        """From the rows that the heads have gathered, of which values are made only now."""
        weight = array(probe.value.weight).reshape(probe.heads, -1, self.width).swapaxes(1, 2)
        values = self.op("Transpose", self.op("MatMul", rows, weight), perm=[1, 0, 2])
        values = self.op("Reshape", values, [-1, self.width])
        pooled = self._linear(self.op("Add", values, array(probe.value.bias)), probe.project)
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
